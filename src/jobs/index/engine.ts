import type * as Build from '../../hermes/store/search/build.js';
import type * as DeepCheck from '../../hermes/store/search/deep-check.js';
import type * as LiveCheck from '../../hermes/store/search/live-check.js';
import type * as Swap from '../../hermes/store/search/swap.js';
import type * as Snapshot from '../../hermes/store/snapshot.js';
import type * as Tables from '../../hermes/store/tables.js';
import { type ChildOptions, type Remote, withChild } from '../../system/child.js';

/** The code that opens SQLite, running in one child process. */
export interface Engine {
  live: Remote<typeof LiveCheck>;
  snapshot: Remote<typeof Snapshot>;
  deep: Remote<typeof DeepCheck>;
  tables: Remote<typeof Tables>;
  build: Remote<typeof Build>;
  swap: Remote<typeof Swap>;
}

export function withEngine<T>(options: ChildOptions, work: (engine: Engine) => Promise<T>): Promise<T> {
  return withChild(options, (child) => {
    const load = <Module>(file: string): Remote<Module> =>
      child.module(new URL(`../../hermes/store/${file}.js`, import.meta.url));
    return work({
      live: load('search/live-check'),
      snapshot: load('snapshot'),
      deep: load('search/deep-check'),
      tables: load('tables'),
      build: load('search/build'),
      swap: load('search/swap'),
    });
  });
}
