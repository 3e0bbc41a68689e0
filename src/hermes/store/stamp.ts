import { statSync } from 'node:fs';

export interface StoreStamp {
  /** Changes when another file takes the path. */
  file: string;
  /** Changes with every write. */
  content: string;
  bytes: number;
}

/** Opens nothing. An empty WAL counts as none, because a mere reader leaves one behind. */
export function stampStore(path: string): StoreStamp | undefined {
  const main = statSync(path, { throwIfNoEntry: false });
  if (!main) return undefined;
  const wal = statSync(`${path}-wal`, { throwIfNoEntry: false });
  return {
    file: `${path}:${main.ino}`,
    content: `${main.size}:${main.ctimeMs}${wal?.size ? ` ${wal.size}:${wal.mtimeMs}` : ''}`,
    bytes: main.size + (wal?.size ?? 0),
  };
}
