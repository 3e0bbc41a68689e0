import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const CLI = join(ROOT, 'dist/cli/main.js');
/** Hermes from PyPI. `npm test` puts it there when the end-to-end tests can run. */
export const HERMES_VENV = join(ROOT, '.cache/hermes');
