// The peer: what a careful operator's cron script does, on the same SQLite as ours. Arguments: check or rebuild, and the store.
import Database from 'better-sqlite3';

const [step, path] = process.argv.slice(2);
const startedAt = performance.now();
const db = new Database(path);
for (const table of ['messages_fts', 'messages_fts_trigram']) {
  const command = step === 'check' ? `(${table}, rank) VALUES ('integrity-check', 1)` : `(${table}) VALUES ('rebuild')`;
  db.exec(`INSERT INTO ${table}${command}`);
}
db.close();
console.log(performance.now() - startedAt);
