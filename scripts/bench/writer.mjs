// Writes as Hermes does, 20 times a second, until SIGTERM. Then prints when each write began and how long it took.
import Database from 'better-sqlite3';

const db = new Database(process.argv[2], { timeout: 16_000 });
db.pragma('synchronous = FULL');
const session = db.prepare('SELECT id FROM sessions').pluck().get();
const insert = db.prepare("INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, 'user', ?, 0)");
const store = db.transaction((text) => insert.run(session, text)).immediate;
const writes = [];

setInterval(() => {
  const [at, startedAt] = [Date.now(), performance.now()];
  store(`Please remind me at ${at} to water the tomatoes, and tell me what the weather will be like.`);
  writes.push([at, performance.now() - startedAt]);
}, 50);

process.on('SIGTERM', () => {
  db.close();
  process.stdout.write(JSON.stringify(writes), () => process.exit());
});
