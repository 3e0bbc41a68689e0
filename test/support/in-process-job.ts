import { mkdirSync } from 'node:fs';
import { onTestFinished, vi } from 'vitest';
import { listProfiles } from '#src/hermes/home.js';
import type { Job, Observation } from '#src/jobs/job.js';
import type { ActionContext } from '#src/jobs/remedy.js';
import { sharedSettings } from '#src/jobs/settings.js';
import type { Scratch } from './scratch.js';

/** Runs a `home` job in this process, so that a test can step through looks and remedies and move the clock. */
export class InProcessJob {
  readonly stored = new Map<string, string>();
  readonly stops: { from: number; to: number }[] = [];

  constructor(
    private readonly scratch: Scratch,
    private readonly job: Job,
    private readonly settings: object = {},
  ) {
    mkdirSync(scratch.stateDirectory, { recursive: true });
    for (const name of ['HOME', 'XDG_RUNTIME_DIR', 'DBUS_SYSTEM_BUS_ADDRESS']) vi.stubEnv(name, scratch.env[name]);
    onTestFinished(() => {
      vi.unstubAllEnvs();
      vi.useRealTimers();
    });
  }

  get context(): ActionContext {
    const profiles = listProfiles(this.scratch.hermesHome);
    return {
      profile: profiles[0],
      profiles,
      pass: 'routine',
      settings: this.job.settings.parse(this.settings),
      shared: sharedSettings.parse({}),
      signal: new AbortController().signal,
      memory: {
        get: (key) => this.stored.get(key) && JSON.parse(this.stored.get(key)),
        set: (key, value) => this.stored.set(key, JSON.stringify(value)),
      },
      stateDir: this.scratch.stateDirectory,
      ownStops: () => this.stops,
      progress: () => {},
      begin: () => {},
      whileStopped: () => Promise.reject(new Error('This job must not stop the gateway.')),
    };
  }

  async look(overrides: Partial<ActionContext> = {}): Promise<Observation[]> {
    return (await this.job.load()).look({ ...this.context, ...overrides });
  }

  /** Looks, and applies what is offered. Returns `ACTION TARGET: OUTCOME` for each. */
  async act(): Promise<string[]> {
    const done = [];
    for (const remedy of new Set((await this.look()).flatMap((found) => found.remedy ?? []))) {
      done.push(`${remedy.action} ${remedy.target}: ${(await remedy.apply(this.context)).outcome}`);
    }
    return done;
  }

  advanceClock(ms: number): void {
    vi.setSystemTime(Date.now() + ms);
  }
}
