import { expect, test } from 'vitest';
import { ROOT } from './support/paths.js';
import { run, succeeded } from './support/process.js';

test('the demo shows a repair from the damage to the alert', async () => {
  const output = succeeded(await run([process.execPath, '--import=tsx', 'scripts/demo.ts'], { cwd: ROOT }), 'The demo');
  expect(output).toMatch(/integrity_check still says: ok.*Stopping the gateway.*5,002 before, 5,002 after/s);
  expect(output).toContain('"marmalade" in 2 and "quince" in 2');
});
