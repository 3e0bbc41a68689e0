import type { Cause } from '../../hermes/failure.js';
import type { RetriesReason } from './job.js';

interface Treatment {
  reason: RetriesReason;
  /** Follows "failed with" and "parked for". */
  label: string;
  /** Trying again cannot help. */
  isPermanent?: true;
  /** What befalls one item befalls every other on the same profile and model. */
  isShared?: true;
  fix?: string;
  /** What releases it, after "when". */
  release?: string;
}

export const CAUSES: Record<Cause, Treatment> = {
  overflow: {
    reason: 'context-overflow',
    label: 'a context overflow',
    isPermanent: true,
    fix: 'Make the task smaller, or give the model a larger window.',
    release: 'the task, the model or the context length changes',
  },
  auth: {
    reason: 'auth-failed',
    label: 'a rejected key',
    isPermanent: true,
    isShared: true,
    fix: "Replace the model provider's key, or sign in again.",
    release: 'the key or the model changes',
  },
  'missing-model': {
    reason: 'model-missing',
    label: 'a missing model',
    isPermanent: true,
    isShared: true,
    fix: 'Choose a model that the provider has.',
    release: 'the model or the key changes',
  },
  billing: {
    reason: 'billing-failed',
    label: 'a billing failure',
    isPermanent: true,
    isShared: true,
    fix: 'Add credit with the model provider.',
    release: 'an occasional trial succeeds',
  },
  'job-config': {
    reason: 'cron-config',
    label: 'a mistake in its settings',
    isPermanent: true,
    fix: 'Edit the cron job as the error says.',
    release: 'the job or the model changes',
  },
  unknown: {
    reason: 'unknown-failure',
    label: 'an error of unknown cause',
    fix: 'Read `hermes kanban log ID` for a card, or cron/output/ID for a cron job.',
    release: 'the task, the model or the key changes',
  },
  'rate-limit': { reason: 'rate-limited', label: 'a rate limit' },
  transient: { reason: 'transient-failure', label: 'an outage' },
  stop: { reason: 'interrupted', label: 'a stop of the gateway' },
};
