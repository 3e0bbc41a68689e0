// What we do with a restic repository. Each snapshot is one copy of the home.

import * as z from 'zod';
import { readRecoveryRecord } from '../../secrets/recovery/file.js';
import { MINUTE } from '../../system/duration.js';
import { hasReason, KnownError, Refusal } from '../../system/errors.js';
import { parseJson } from '../../system/json.js';
import { lastLine } from '../../system/text.js';
import type { Access } from './access.js';
import { NEW_PASSWORD_FILE, type Repository, restic } from './restic.js';

const TAG = 'hermes-upkeep';
/** Later releases of restic would try an address that does not answer for a quarter of an hour. */
const BRIEFLY = { timeoutMs: MINUTE };

const snapshotShape = z.object({ id: z.string(), time: z.string(), hostname: z.string().default('') });
type Snapshot = z.output<typeof snapshotShape>;

/** With this machine's recovery key. One that knows only an earlier key of ours is given the current one. */
export async function openRepository(access: Access, stateDir: string, signal: AbortSignal): Promise<Repository> {
  const record = readRecoveryRecord(stateDir);
  const hint = 'Run `hermes-upkeep backup restore --from` with it, or name a new repository.';
  if (!record) {
    const message = `This machine has lost its record of the recovery key for ${access.address}.`;
    throw new Refusal('no-recovery-key', message, 'Run `hermes-upkeep secrets recover`, or name a new repository.');
  }
  const { recipient, formerRecipients } = record;
  const repository = { ...access, password: recipient, stateDir, signal };
  try {
    await restic(repository, ['cat', 'config', '--no-lock'], BRIEFLY);
    return repository;
  } catch (error) {
    if (!hasReason(error, 'wrong-recovery-key')) throw error;
  }
  for (const password of formerRecipients) {
    const adding = ['key', 'add', `--new-password-file=${NEW_PASSWORD_FILE}`];
    try {
      await restic({ ...repository, password }, adding, { ...BRIEFLY, newPassword: recipient });
      return repository;
    } catch (error) {
      if (!hasReason(error, 'wrong-recovery-key')) throw error;
    }
  }
  throw new Refusal('wrong-recovery-key', `The repository ${access.address} was made with another key.`, hint);
}

/** Only ever when it is typed: the folder of a disk that is not mounted must not become a new repository. */
export async function openOrCreate(access: Access, stateDir: string, signal: AbortSignal): Promise<Repository> {
  return openRepository(access, stateDir, signal).catch(async (error: unknown) => {
    if (!hasReason(error, 'remote-unreachable')) throw error;
    const repository = { ...access, password: readRecoveryRecord(stateDir)?.recipient ?? '', stateDir, signal };
    // It refuses where there is one already.
    await restic(repository, ['init'], BRIEFLY);
    return repository;
  });
}

/** Returns the snapshot's id, once it has been read back. */
export async function upload(repository: Repository, dir: string, id: string): Promise<string> {
  const output = await restic(repository, ['backup', '--json', '--quiet', `--tag=${TAG},${id}`, '.'], { cwd: dir });
  const summaryShape = z.object({ snapshot_id: z.string() });
  const summary = summaryShape.safeParse(parseJson(lastLine(output))).data;
  if (!summary) throw new KnownError('remote-failed', `restic did not say that ${repository.address} has the copy.`);
  await restic(repository, ['cat', 'snapshot', '--no-lock', '--no-cache', summary.snapshot_id], BRIEFLY);
  return summary.snapshot_id;
}

// Reading takes no lock, so that a repository which is full, locked or read-only still gives its copies.

/** Ours, from any machine, newest first. */
export async function listSnapshots(repository: Repository): Promise<Snapshot[]> {
  const output = await restic(repository, ['snapshots', '--json', '--no-lock', `--tag=${TAG}`], {
    timeoutMs: 5 * MINUTE,
  });
  const snapshots = z.array(snapshotShape).nullable().parse(parseJson(output)) ?? [];
  return snapshots.sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
}

/** All of it, or `only` these names at its top. restic holds every piece against its hash. */
export async function download(repository: Repository, id: string, dir: string, only: string[] = []): Promise<void> {
  const includes = only.map((name) => `--include=/${name}`);
  await restic(repository, ['restore', '--no-lock', '--quiet', `--target=${dir}`, ...includes, id]);
}

export async function prune(repository: Repository, id: string, keepDays: number): Promise<void> {
  const policy = ['--keep-last=3', '--keep-hourly=24', `--keep-daily=${keepDays}`];
  await restic(repository, ['forget', '--prune', '--quiet', `--tag=${TAG},${id}`, '--group-by=tags', ...policy]);
}
