import { dirname, join, resolve } from 'node:path';
import prettyBytes from 'pretty-bytes';
import { formatTime } from '../../system/duration.js';
import { isWithin } from '../../system/paths.js';
import { counted, oneLine, someOf } from '../../system/text.js';
import { type Contents, NEEDS_KEY } from './contents.js';
import type { Rebuilt } from './unpack.js';

export function describeContents({ profiles, databases, files, sealedFiles, bytes }: Contents): string {
  const parts = [counted(profiles.length, 'profile'), counted(databases.length, 'database'), counted(files, 'file')];
  return `${parts.join(', ')} (${sealedFiles} encrypted), ${prettyBytes(bytes)}`;
}

/** What an owner might expect in the copy, and is not. */
export function describeGaps({ root, links, skipped }: Contents): string[] {
  const secret = Object.keys(skipped).filter((path) => skipped[path] === NEEDS_KEY);
  const unread = Object.entries(skipped).flatMap(([path, why]) => (why === NEEDS_KEY ? [] : [`${path} (${why})`]));
  const leaving = Object.entries(links)
    .filter(([path, target]) => !isWithin(resolve(dirname(join(root, path)), target), root))
    .map(([path]) => path);
  return [
    ...naming('Left out until `hermes-upkeep secrets recovery-key` is run, since they may hold a secret', secret),
    ...naming('Could not be copied', unread),
    ...naming('Links out of the home, whose targets are not copied', leaving),
  ];
}

export function describeRebuilt({ profile, database, rows, noun, knownUntil }: Rebuilt): string {
  return `${database} of profile ${profile}: ${counted(rows, noun)}, as of ${formatTime(knownUntil)}.`;
}

function naming(what: string, items: string[]): string[] {
  return items.length > 0 ? [`${what}: ${someOf(items.map((item) => oneLine(item, 160)))}.`] : [];
}
