export type Priority = 'err' | 'warning' | 'notice' | 'info';

/** One line of the journal. Every field but the first two can be filtered by. */
interface JournalEvent {
  priority: Priority;
  message: string;
  job?: string;
  profile?: string;
  subject?: string;
  reason?: string;
  incident?: string;
}

export type Log = (event: JournalEvent) => void;
