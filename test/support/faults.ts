import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Scratch } from './scratch.js';

const FAULT_PRELOAD = new URL('fault-preload.mjs', import.meta.url);

export interface FaultPlan {
  /** `kill` sends SIGKILL just before the step. `full` fails that step and every later one that needs room. */
  kind: 'kill' | 'full';
  /** Step numbers, from 1. They run on across processes, so a second one can hit the recovery. */
  at: number[];
  /** Counting starts with the first step whose label holds this text. */
  from?: string;
}

/** A fault for the product's own processes. A step is a write, a rename, a removal, a command or a SQL commit. */
export class Fault {
  /** For `scratch.start(args, { env })`. */
  readonly env: NodeJS.ProcessEnv;
  readonly #log: string;

  constructor(
    scratch: Scratch,
    readonly plan: FaultPlan,
  ) {
    this.#log = join(scratch.home, `steps-${performance.now()}.log`);
    this.env = {
      NODE_OPTIONS: `${scratch.env.NODE_OPTIONS} --import=${FAULT_PRELOAD}`,
      UPKEEP_TEST_FAULT: JSON.stringify({ ...plan, log: this.#log }),
    };
  }

  get steps(): string[] {
    return existsSync(this.#log) ? readFileSync(this.#log, 'utf8').split('\n').slice(0, -1) : [];
  }

  get hasStruck(): boolean {
    return this.steps.length >= this.plan.at[0];
  }

  get isFreed(): boolean {
    return existsSync(`${this.#log}.freed`);
  }

  /** The disk has room again. */
  free(): void {
    writeFileSync(`${this.#log}.freed`, '');
  }
}

/**
 * Runs `trial` in a fresh account with the fault at step 1, 2, 3 and so on, until a run ends before its fault is due.
 * Returns how many steps there were. A kill strikes a second time a few steps later, which is during the recovery.
 */
export async function atEveryStep(
  { kind, from, lanes = 3 }: Omit<FaultPlan, 'at'> & { lanes?: number },
  trial: (scratch: Scratch, fault: Fault) => Promise<void>,
): Promise<number> {
  let next = 1;
  let end = Infinity;
  const failures: Error[] = [];
  const lane = async () => {
    while (next < end) {
      const step = next++;
      const scratch = await Scratch.create();
      const fault = new Fault(scratch, { kind, from, at: [step, step + 1 + ((step * 5) % 7)] });
      try {
        await trial(scratch, fault);
        if (!fault.hasStruck) end = Math.min(end, step);
      } catch (cause) {
        if (!fault.hasStruck || failures.length >= 2) end = 0;
        const steps = fault.steps.map((label, index) => `${index + 1} ${label.replace(/\S*\//, '')}`);
        failures.push(
          new Error(`With "${kind}" at steps ${fault.plan.at}: ${cause.message}\n${steps.join('; ')}`, { cause }),
        );
      } finally {
        await scratch.remove();
      }
    }
  };
  await Promise.all(Array.from({ length: lanes }, lane));
  if (failures.length > 0) throw new AggregateError(failures);
  return end - 1;
}
