import type * as Assemble from '../../hermes/backup/assemble.js';
import type * as Copy from '../../hermes/backup/copy.js';
import type * as Merge from '../../hermes/backup/merge.js';
import type * as Replace from '../../hermes/backup/replace.js';
import { type ChildOptions, type Remote, withChild } from '../../system/child.js';

/** The code that opens SQLite, running in one child process. */
export interface Engine {
  copy: Remote<typeof Copy>;
  merge: Remote<typeof Merge>;
  assemble: Remote<typeof Assemble>;
  replace: Remote<typeof Replace>;
}

export function withEngine<T>(options: ChildOptions, work: (engine: Engine) => Promise<T>): Promise<T> {
  return withChild(options, (child) => {
    const load = <Module>(file: string): Remote<Module> =>
      child.module(new URL(`../../hermes/${file}.js`, import.meta.url));
    return work({
      copy: load('backup/copy'),
      merge: load('backup/merge'),
      assemble: load('backup/assemble'),
      replace: load('backup/replace'),
    });
  });
}
