import { canonical } from '../../hermes/node/allowlist.js';
import type { AuditEntry } from '../../hermes/node/audit-entry.js';
import { isWithin } from '../../system/paths.js';
import { type LogEvent, shown } from './events.js';
import type { NamedEntry } from './follow.js';

/** The node logs a refused path as a plain error, like a missing file, so each path is held against the allowlist here. */
export function pathEvents(entries: NamedEntry[], allowedPaths: string[] | undefined, isNewShell: boolean): LogEvent[] {
  const roots = allowedPaths?.map(canonical);
  const resolved = new Map<string, string>();
  const outside = (path: string | undefined): string | undefined => {
    if (!path || !roots) return undefined;
    const real = resolved.get(path) ?? canonical(path);
    resolved.set(path, real);
    return roots.some((root) => isWithin(real, root)) ? undefined : real;
  };

  let startsAnywhere = isNewShell;
  return entries.flatMap((entry): LogEvent[] => {
    const what = describe(entry, outside(entry.path), startsAnywhere);
    startsAnywhere = leavesNewShell(startsAnywhere, entry);
    const message = what && `Node ${entry.node} ${what}.`;
    return message ? [{ reason: 'node-path-outside', subject: entry.node, detail: what, message, at: entry.at }] : [];
  });
}

/** Each connection gets a new shell, which starts where the node did. Moving its first command is no news. */
export function leavesNewShell(wasNew: boolean, { action }: AuditEntry): boolean {
  return action === 'reconnect' || (wasNew && action !== 'exec');
}

function describe(entry: AuditEntry, outside: string | undefined, isNewShell: boolean): string | undefined {
  const { action, failed, denied, moved, path = '' } = entry;
  if (moved && !isNewShell) return `was to run a command outside allowed_paths, and ran it in ${shown(path)} instead`;
  if (!outside) return denied ? `refused to ${action} ${shown(path) || 'a path'}: it is not allowed` : undefined;
  const place = `${shown(outside)}, which is outside allowed_paths`;
  if (action === 'exec') return `ran a command in ${place}`;
  return `${failed ? 'was asked to' : 'did'} ${action} ${place}`;
}
