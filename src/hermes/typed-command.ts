import { DEFAULT_PROFILE, type Profile } from './home.js';

/** One of Hermes's commands, as the operator would type it for this profile. */
export function hermesCommand({ name }: Profile, words: string): string {
  return `\`hermes ${name === DEFAULT_PROFILE ? '' : `-p ${name} `}${words}\``;
}
