import { configPath } from '../../hermes/config/read.js';
import { HOUR } from '../../system/duration.js';
import { stampOf } from '../../system/files.js';
import { windowCause } from '../context/cause.js';
import type { LookContext } from '../job.js';
import { profileNamed } from './conditions.js';
import type { Found } from './findings.js';

const known = new Map<string, { stamp: string; at: number; cause?: string }>();

/** Puts a wrong context length in the config, if there is one, in the hint of each overflow. */
export async function withWindowCauses(context: LookContext, findings: Found[]): Promise<Found[]> {
  const isOverflow = ({ reason }: Found): boolean => reason === 'context-overflow';
  // Asking the model server takes time, which a card that is due for parking does not have.
  const mayAsk = context.pass !== 'quick' || !findings.some(({ remedy }) => remedy);
  const causes = new Map<string | undefined, string | undefined>();
  for (const name of new Set(findings.filter(isOverflow).map(({ profile }) => profile))) {
    const profile = profileNamed(context, name);
    const stamp = stampOf(configPath(profile));
    const last = known.get(profile.dir);
    if (mayAsk && (last?.stamp !== stamp || Date.now() - last.at > HOUR)) {
      known.set(profile.dir, { stamp, at: Date.now(), cause: await windowCause(context, profile) });
    }
    causes.set(name, known.get(profile.dir)?.cause);
  }
  return findings.map((found) => {
    const cause = isOverflow(found) && causes.get(found.profile);
    return cause ? { ...found, hint: `${cause} ${found.hint}` } : found;
  });
}
