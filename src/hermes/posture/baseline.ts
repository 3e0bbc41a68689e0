import { valueAt } from '../config/read.js';
import { isTruthy } from '../config/scalars.js';
import { isOn } from '../env/syntax.js';
import type { TraitName, Traits } from '../installation/traits.js';
import { configOf, type Setup, settingOf, TURNS_VARIABLE, terminalVariable, textsIn, variableOf } from './setup.js';

/** The `harden` section of our config. */
export interface Policy {
  terminal_backend: 'docker' | 'local';
  ephemeral: boolean;
  /** In milliseconds. */
  lifetime: number;
  mount_cwd: boolean;
  network: boolean;
  forward_env: string[];
  loop_hard_stop: boolean;
  approvals: 'manual' | 'smart' | 'off';
  cron_approvals: 'deny' | 'approve';
  single_query_approvals: 'deny' | 'approve';
  unattended_approvals: 'deny' | 'approve';
  max_turns: number;
  subagent_auto_approve: boolean;
  session_reset: 'both' | 'idle' | 'daily' | 'none';
  local_first: boolean;
}

/** A key of Hermes's that `harden` sets and the audit watches. */
interface BaselineKey {
  key: string;
  /** What Hermes uses when the key is not set. */
  fallback: unknown;
  /** Lower is stricter. */
  looseness(value: unknown): number;
  wanted(policy: Policy, current: unknown): unknown;
  risk: string;
  /** From this looseness on it is a fault, whatever it was before. */
  faultFrom?: number;
  variable?: string;
  needsContainer?: boolean;
  /** Without this trait Hermes ignores the key, so it is neither written nor watched. */
  needs?: TraitName;
  /** What is otherwise in a Hermes that has a trait. */
  differs?: [TraitName, Partial<Pick<BaselineKey, 'fallback' | 'risk'>>];
}

/** A baseline key as one profile has it. */
export interface Reading extends BaselineKey {
  value: unknown;
  source: 'config' | 'managed' | 'dotenv' | 'unit' | 'default';
  target: unknown;
}

export const BACKEND = 'terminal.backend';
export const APPROVALS = 'approvals.mode';
export const NETWORK = 'terminal.docker_network';
/** More than any real limit, and still a number that JSON can hold. */
const UNLIMITED = Number.MAX_SAFE_INTEGER;

const word = (value: unknown): string => String(value).trim().toLowerCase();
const whenOn = (value: unknown): number => Number(isOn(value));
const whenOff = (value: unknown): number => Number(!isOn(value));
const asLimit = (value: unknown): number =>
  value !== true && Number(value) > 0 ? Math.min(Number(value), UNLIMITED) : UNLIMITED;

const container = (name: string, rest: Omit<BaselineKey, 'key'>): BaselineKey => ({
  key: `terminal.${name}`,
  variable: terminalVariable(`terminal.${name}`),
  needsContainer: true,
  ...rest,
});

const forwarding: Omit<BaselineKey, 'key'> = {
  fallback: [],
  looseness: (value) => textsIn(value).length,
  wanted: (policy, current) => textsIn(current).filter((name) => policy.forward_env.includes(name)),
  risk: "These variables reach the agent's shell.",
};

const unwatched = (name: string, runs: string, setting: keyof Policy, needs?: TraitName): BaselineKey => ({
  key: `approvals.${name}`,
  fallback: 'deny',
  // A bare `off` is a boolean and denies, but the quoted word approves.
  looseness: (value) => Number(['approve', 'allow', 'yes', 'off'].includes(word(value))),
  wanted: (policy) => policy[setting],
  needs,
  risk: `Dangerous commands in ${runs} run with nobody watching.`,
  faultFrom: 1,
});

const BASELINE: BaselineKey[] = [
  {
    key: BACKEND,
    variable: terminalVariable(BACKEND),
    fallback: 'local',
    looseness: (value) => Number(!/^(?:docker|singularity|modal|daytona|vercel_sandbox|ssh)$/.test(word(value))),
    wanted: (policy) => policy.terminal_backend,
    risk: "The agent's shell runs on this machine, as you.",
  },
  container('container_persistent', {
    fallback: true,
    looseness: whenOn,
    wanted: (policy) => !policy.ephemeral,
    risk: "What a command plants in the container's files lasts.",
  }),
  container('docker_persist_across_processes', {
    fallback: true,
    looseness: whenOn,
    wanted: (policy) => !policy.ephemeral,
    risk: 'An old container is used again, with its old mounts and whatever runs in it.',
  }),
  container('lifetime_seconds', {
    fallback: 300,
    looseness: asLimit,
    wanted: (policy) => Math.ceil(policy.lifetime / 1000),
    risk: 'An idle container lives on for that many seconds.',
  }),
  container('docker_mount_cwd_to_workspace', {
    fallback: false,
    looseness: whenOn,
    wanted: (policy) => policy.mount_cwd,
    risk: 'The container can change the folder that Hermes was started in.',
  }),
  container('docker_network', {
    needs: 'readsDockerNetwork',
    fallback: true,
    looseness: whenOn,
    wanted: (policy) => policy.network,
    risk: 'A command in the container can send data out and fetch code.',
  }),
  container('docker_forward_env', forwarding),
  { key: 'terminal.env_passthrough', ...forwarding },
  {
    key: 'tool_loop_guardrails.hard_stop_enabled',
    fallback: false,
    looseness: whenOff,
    wanted: (policy) => policy.loop_hard_stop,
    risk: 'A failing tool call can repeat until the turns run out.',
    differs: [
      'stopsUnattendedLoops',
      {
        risk: 'In a subagent, at a terminal or through the API, a failing tool call can repeat until the turns run out.',
      },
    ],
  },
  {
    key: 'tool_loop_guardrails.warnings_enabled',
    fallback: true,
    looseness: whenOff,
    wanted: () => true,
    risk: 'The model is not told that it repeats itself.',
  },
  {
    key: APPROVALS,
    fallback: 'smart',
    // A bare `off` or `no` is the boolean, and an unknown word means manual.
    looseness: (value) => (value === false || word(value) === 'off' ? 2 : Number(word(value) === 'smart')),
    wanted: (policy) => policy.approvals,
    risk: 'Dangerous commands can run without your yes.',
    faultFrom: 2,
  },
  unwatched('cron_mode', 'cron jobs', 'cron_approvals'),
  unwatched('single_query_mode', 'single queries', 'single_query_approvals', 'readsSingleQueryMode'),
  unwatched('unattended_mode', 'webhook and API sessions', 'unattended_approvals', 'readsUnattendedMode'),
  {
    key: 'agent.max_turns',
    variable: TURNS_VARIABLE,
    fallback: 90,
    differs: ['hasUnlimitedTurns', { fallback: 'unlimited' }],
    looseness: asLimit,
    wanted: (policy) => policy.max_turns,
    risk: 'One message can set off that many steps.',
  },
  {
    key: 'delegation.subagent_auto_approve',
    fallback: false,
    looseness: (value) => Number(typeof value === 'string' ? isOn(value) : isTruthy(value)),
    wanted: (policy) => policy.subagent_auto_approve,
    risk: "Subagents' dangerous commands run without your yes.",
    faultFrom: 1,
  },
];

const RESET_MODE: BaselineKey = {
  key: 'session_reset.mode',
  fallback: 'none',
  looseness: (value) => (value === 'both' ? 0 : value === 'idle' || value === 'daily' ? 1 : 2),
  wanted: (policy) => policy.session_reset,
  risk: 'An injected instruction stays in the chat until someone resets it.',
};

/** The keys that this Hermes acts on. */
export function readBaseline(setup: Setup, policy: Policy): Reading[] {
  const known = BASELINE.filter(({ needs }) => !needs || setup.traits[needs]);
  const readings = known.map((entry) => read(setup, policy, entry));
  return setup.followsResets ? [...readings, readResetMode(setup, policy)] : readings;
}

/** The mode in the `session_reset` block, whoever acts on it. */
export function readResetMode(setup: Setup, policy: Policy): Reading {
  const config = configOf(setup);
  // A top-level section would hide the nested one, with its other keys.
  const isNested = !('session_reset' in config) && isTruthy(valueAt(config, 'gateway.session_reset'));
  return read(setup, policy, isNested ? { ...RESET_MODE, key: `gateway.${RESET_MODE.key}` } : RESET_MODE);
}

export function fallsShort({ looseness, value, target }: Reading): boolean {
  return looseness(value) > looseness(target);
}

export function isOverruledByDotenv(key: string, traits: Traits): boolean {
  return key.startsWith('terminal.') && !traits.configBeatsDotenv;
}

function read(setup: Setup, policy: Policy, general: BaselineKey): Reading {
  const [trait, difference] = general.differs ?? [];
  const entry = { ...general, ...(trait && setup.traits[trait] && difference) };
  const found = find(setup, entry);
  return { ...entry, ...found, target: entry.wanted(policy, found.value) };
}

function find(setup: Setup, entry: BaselineKey): Pick<Reading, 'value' | 'source'> {
  const { key, variable = '', fallback, looseness } = entry;
  const value = settingOf(setup, key);
  const inDotenv = setup.dotenv.get(variable);
  if (value === undefined) {
    const inherited = variable ? variableOf(setup, variable) : undefined;
    if (inherited === undefined) return { value: fallback, source: 'default' };
    return { value: inherited, source: inDotenv === undefined ? 'unit' : 'dotenv' };
  }
  // An older gateway follows `.env` here and a typed `hermes` follows config.yaml, so the looser one counts.
  if (isOverruledByDotenv(key, setup.traits) && inDotenv !== undefined && looseness(inDotenv) > looseness(value)) {
    return { value: inDotenv, source: 'dotenv' };
  }
  return { value, source: valueAt(setup.managed, key) === undefined ? 'config' : 'managed' };
}
