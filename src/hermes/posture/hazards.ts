import { statSync } from 'node:fs';
import { join } from 'node:path';
import { isLoopback } from '../../system/http.js';
import { counted, shellWord } from '../../system/text.js';
import { ALLOWLIST_KEY, entriesIn } from '../approvals/allowlist.js';
import { isOn } from '../env/syntax.js';
import { listDir, readRecord } from '../files/access.js';
import { PAIRING_FOLDERS } from '../files/small-files.js';
import type { Profile } from '../home.js';
import type { TraitName } from '../installation/traits.js';
import { type Hazard, type Setup, settingOf, variableOf } from './setup.js';

/** A config key, the variable that does the same, and the position that is unsafe. */
interface Switch {
  key: string;
  variable?: string;
  unsafe: boolean;
  risk: string;
  isCommon?: boolean;
  /** Without this trait Hermes has no such switch. */
  needs?: TraitName;
}

const NO_APPROVALS = 'Approvals are off: dangerous commands run without your yes.';
const PRIVATE_ADDRESSES = 'The agent can open addresses on your own network.';

const SWITCHES: Switch[] = [
  {
    key: 'security.redact_secrets',
    variable: 'HERMES_REDACT_SECRETS',
    unsafe: false,
    risk: "Keys in a tool's output reach the model, the chat and the logs.",
  },
  {
    key: 'hooks_auto_accept',
    variable: 'HERMES_ACCEPT_HOOKS',
    unsafe: true,
    risk: 'New shell hooks run without your yes.',
  },
  { key: 'skills.inline_shell', unsafe: true, risk: 'Loading a skill runs the commands inside it, without your yes.' },
  { key: 'security.allow_private_urls', variable: 'HERMES_ALLOW_PRIVATE_URLS', unsafe: true, risk: PRIVATE_ADDRESSES },
  { key: 'browser.allow_private_urls', unsafe: true, risk: PRIVATE_ADDRESSES },
  { key: 'security.protected_instruction_files', unsafe: false, risk: 'The agent can rewrite its own instructions.' },
  {
    key: 'security.tirith_enabled',
    variable: 'TIRITH_ENABLED',
    unsafe: false,
    risk: 'Commands are not scanned before they run.',
    isCommon: true,
    needs: 'scansWithTirith',
  },
];

/** Hermes's own safeguards that have been turned off. */
export function switchHazards(setup: Setup): Hazard[] {
  const known = SWITCHES.filter(({ needs }) => !needs || setup.traits[needs]);
  const flipped = known.flatMap(({ key, variable, unsafe, risk, isCommon }) => {
    const values = [
      [key, settingOf(setup, key)],
      [variable, variable && variableOf(setup, variable)],
    ];
    return values
      .filter(([, value]) => (value ?? '') !== '' && isOn(value) === unsafe)
      .map(([name]) => ({ key: String(name), risk, fix: `Set it to ${!unsafe}.`, isCommon }));
  });
  const hazards: Hazard[] = [...approvalBypasses(setup), ...flipped];
  if (variableOf(setup, 'SUDO_PASSWORD')) {
    hazards.push({ key: 'SUDO_PASSWORD', risk: "The agent's commands can become root.", fix: 'Remove it.' });
  }
  return hazards;
}

/** What turns approvals off, whatever `approvals.mode` says. */
export function approvalBypasses(setup: Setup): Hazard[] {
  const hazards: Hazard[] = [];
  if (isOn(variableOf(setup, 'HERMES_YOLO_MODE'))) {
    hazards.push({ key: 'HERMES_YOLO_MODE', risk: NO_APPROVALS, fix: "Remove it from .env and the gateway's unit." });
  }
  if (setup.launch.hasYoloFlag) {
    hazards.push({ key: '--yolo', risk: NO_APPROVALS, fix: "Remove it from the gateway's command." });
  }
  const allowlist = settingOf(setup, ALLOWLIST_KEY);
  if (typeof allowlist === 'string' && allowlist && !setup.traits.checksAllowlist) {
    const risk = 'It is text, so Hermes takes each character as an entry, and a `*` approves every command.';
    hazards.push({ key: ALLOWLIST_KEY, risk, fix: 'Write it as a YAML list.' });
  } else if (entriesIn(allowlist, setup.traits).some((entry) => /^(?:[*?\s]*\*[*?\s]*|.)$/.test(entry.trim()))) {
    const risk = 'An entry matches every command, or is left over from a list that was split into characters.';
    hazards.push({ key: ALLOWLIST_KEY, risk, fix: 'Remove `*` and the single characters from it.' });
  }
  return hazards;
}

const ANYONE = 'Anyone who finds the bot can give the agent orders.';

/** Who can reach the agent and its files. */
export function accessHazards(setup: Setup, profile: Profile): Hazard[] {
  return [...openChats(setup), ...pairedUsers(profile), ...openListeners(setup), ...openFiles(profile)];
}

function openChats(setup: Setup): Hazard[] {
  const names = [...new Set([...setup.dotenv.keys(), ...setup.launch.variables.keys()])];
  const isOpen = (name: string, value = ''): boolean =>
    name.endsWith('_ALLOWED_USERS')
      ? /(?:^|,)\s*\*\s*(?:,|$)/.test(value)
      : name.endsWith('_ALLOW_ALL_USERS') && isOn(value);
  return [
    ...names.filter((name) => isOpen(name, variableOf(setup, name))),
    ...['allow_all_users', 'gateway.allow_all_users'].filter((key) => isOn(settingOf(setup, key))),
  ].map((key) => ({ key, risk: ANYONE, fix: 'Remove it, and list the allowed users by their ids.' }));
}

function pairedUsers({ dir }: Profile): Hazard[] {
  const files = PAIRING_FOLDERS.flatMap((folder) => listDir(join(dir, folder)).map((name) => join(folder, name)));
  return files.flatMap((key) => {
    const size = key.endsWith('-approved.json') ? Object.keys(readRecord(join(dir, key)) ?? {}).length : 0;
    const risk = `${counted(size, 'paired user')} can give the agent orders.`;
    return size > 0 ? [{ key, size, risk, fix: 'Check them with `hermes pairing list`.', isCommon: true }] : [];
  });
}

function openListeners(setup: Setup): Hazard[] {
  const option = (path: string): unknown =>
    settingOf(setup, `platforms.${path}`) ?? settingOf(setup, `gateway.platforms.${path}`);
  const isEnabled = (platform: string): boolean =>
    isOn(option(`${platform}.enabled`)) || isOn(variableOf(setup, `${platform.toUpperCase()}_ENABLED`));
  const hazards: Hazard[] = [];

  const hostVariable = variableOf(setup, 'API_SERVER_HOST');
  // A key turns the API server on too, and may be kept where we do not read it.
  if (!isLoopback(hostVariable || String(option('api_server.extra.host') ?? 'localhost'))) {
    const key = hostVariable ? 'API_SERVER_HOST' : 'platforms.api_server.extra.host';
    const risk = "Other machines can reach the API server, and its key is all that guards the agent's shell.";
    hazards.push({ key, risk, fix: 'Set it to 127.0.0.1.' });
  }
  if (!isEnabled('webhook')) return hazards;
  if (!isLoopback(String(option('webhook.extra.host')))) {
    const risk = 'Other machines can reach the webhook listener.';
    hazards.push({ key: 'platforms.webhook.extra.host', risk, fix: 'Set it to 127.0.0.1.' });
  }
  if (JSON.stringify([variableOf(setup, 'WEBHOOK_SECRET'), option('webhook.extra')]).includes('"INSECURE_NO_AUTH"')) {
    const risk = 'A webhook takes requests that nobody has signed.';
    hazards.push({ key: 'platforms.webhook.extra.secret', risk, fix: 'Replace INSECURE_NO_AUTH with a real secret.' });
  }
  return hazards;
}

function openFiles({ dir }: Profile): Hazard[] {
  const isShared = (name: string): boolean =>
    ((statSync(join(dir, name), { throwIfNoEntry: false })?.mode ?? 0) & 0o077) !== 0;
  return ['.', '.env', 'auth.json'].filter(isShared).map((name) => ({
    key: `mode:${name === '.' ? 'home' : name}`,
    risk: `${join(dir, name)} is not closed to this machine's other users.`,
    fix: `Run \`chmod go= ${shellWord(join(dir, name))}\`.`,
    isCommon: true,
  }));
}
