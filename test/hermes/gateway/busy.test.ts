import { join } from 'node:path';
import { expect, test } from 'vitest';
import { whatKeepsBusy } from '#src/hermes/gateway/busy.js';
import { profileAt } from '#src/hermes/home.js';
import { useScratch } from '../../support/fixtures.js';
import { idleProcess, writeGatewayFiles } from '../../support/gateway-files.js';
import { createStore, withStore } from '../../support/store.js';

test("turns, started admissions and the gateway's own Kanban workers keep it busy", async () => {
  const scratch = await useScratch();
  const busy = () => whatKeepsBusy(profileAt(scratch.hermesHome, 'default'));
  const store = createStore(join(scratch.hermesHome, 'state.db'), { messages: 0 });
  writeGatewayFiles(scratch, process.pid, { active_agents: 2 });
  expect(await busy()).toMatchObject({ turns: 2 });

  writeGatewayFiles(scratch, process.pid);
  expect(await busy()).toEqual({ turns: 0, cards: 0 });
  withStore(store, (db) =>
    db.exec(
      "CREATE TABLE session_admissions (status); INSERT INTO session_admissions VALUES ('started'), ('terminal')",
    ),
  );
  expect(await busy()).toEqual({ turns: 1, cards: 0 });

  await idleProcess(scratch, 'hermes', 'chat', '-q', 'work kanban task t_1a2b3c4d');
  expect(await busy()).toMatchObject({ cards: 1 });
});
