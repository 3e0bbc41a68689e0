import { readSync, statSync } from 'node:fs';
import prettyBytes from 'pretty-bytes';
import { stateDbPath } from '../../hermes/home.js';
import { listBoards } from '../../hermes/kanban/boards.js';
import { describeHolders, findHolders } from '../../hermes/store/holders.js';
import { withFile } from '../../system/files.js';
import type { LookContext, Observation } from '../job.js';
import { MB } from './disk.js';
import type { HostReason, HostSettings } from './job.js';

/** Places in the header of SQLite's WAL index, in the machine's own byte order. */
const PAGE_SIZE_AT = 14;
const LAST_FRAME_AT = 16;
const CHECKPOINTED_AT = 96;
const HEADER_BYTES = 100;

export function growingWals(context: LookContext<HostSettings>): Observation<HostSettings, HostReason>[] {
  const { profile, profiles, settings } = context;
  const databases = [
    ...profiles.map((owner) => ({ owner, path: stateDbPath(owner) })),
    ...listBoards(profile.root).map(({ database }) => ({ owner: profile, path: database })),
  ];
  const limit = settings.max_wal_mb * MB;
  return databases.flatMap(({ owner, path }) => {
    // The file never shrinks, so its size alone may tell of a trouble that is long over.
    const size = statSync(`${path}-wal`, { throwIfNoEntry: false })?.size ?? 0;
    const bytes = size > limit ? bytesInUse(path) : 0;
    if (bytes <= limit) return [];
    const holders = describeHolders(findHolders(path)) || 'no process that we can see';
    return {
      state: 'failing',
      reason: 'wal-growing',
      profile: owner.name,
      subject: path,
      title: 'WAL keeps growing',
      message: `The WAL of ${path} has grown to ${prettyBytes(bytes)} without a full checkpoint. It is open in ${holders}.`,
      hint: 'Close the program that keeps a read open. Never delete the WAL: it holds the latest writes.',
      // Our own snapshot of a large store holds checkpoints back for a while.
      confirmations: 3,
    };
  });
}

/** Plain file I/O is safe here, since only our children open databases. */
function bytesInUse(path: string): number {
  const header = Buffer.alloc(HEADER_BYTES);
  withFile(`${path}-shm`, (fd) => readSync(fd, header, 0, HEADER_BYTES, 0));
  const frames = header.readUInt32LE(LAST_FRAME_AT);
  const pageSize = header.readUInt16LE(PAGE_SIZE_AT);
  // The largest page size does not fit in two bytes, and is written as 1.
  return header.readUInt32LE(CHECKPOINTED_AT) < frames ? frames * (pageSize === 1 ? 65_536 : pageSize) : 0;
}
