import type { Profile } from '../../hermes/home.js';
import type { PostureSettings } from './job.js';

/** The operator's reason for each key whose risk they accept in this profile. */
export function acceptedRisks({ accept }: PostureSettings, { name }: Profile): Map<string, string> {
  return new Map(accept.filter(({ profile = name }) => profile === name).map(({ key, reason }) => [key, reason]));
}
