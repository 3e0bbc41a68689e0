import { readManifest } from '../../secrets/manifest.js';
import type { LookContext } from '../job.js';
import type { ActionContext, ActionResult, Intent } from '../remedy.js';
import { lookAtHandOver } from './hand-over.js';
import type { SecretsObservation, SecretsSettings } from './job.js';
import { lookForPlaintext } from './plaintext.js';

export async function look(context: LookContext<SecretsSettings>): Promise<SecretsObservation[]> {
  const manifest = readManifest(context.stateDir);
  const found = [...(await lookAtHandOver(context, manifest)), ...(await lookForPlaintext(context, manifest))];
  // Plaintext is how Hermes comes, so it is worth an alert only to someone who has chosen to be rid of it.
  const hasMigrated = manifest?.handOver && manifest.keys.some(({ store }) => store !== 'keyring');
  const allClear = context.profiles
    .filter(({ name }) => !found.some(({ profile }) => profile === name))
    .map(
      ({ name }): SecretsObservation => ({
        profile: name,
        state: 'ok',
        reason: 'no-plaintext',
        message: 'No key was found in plaintext, and no stored key is missing.',
      }),
    );
  return [
    ...found.map((each) => (each.tone && !hasMigrated ? { ...each, tone: 'silent' as const } : each)),
    ...allClear,
  ];
}

export async function recover(context: ActionContext<SecretsSettings>, intent: Intent): Promise<ActionResult> {
  return (await import('./recover.js')).recoverAction(context, intent);
}
