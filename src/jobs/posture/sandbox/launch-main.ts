// What the gateway's unit starts in place of Hermes. It loads no config, so that it starts fast and in any state.
import { KnownError, messageOf } from '../../../system/errors.js';
import { runConfined } from './confine.js';
import { parseWrapper } from './spec.js';

/** EX_CONFIG, on which Hermes's unit does not restart. */
const EXIT_MISCONFIGURED = 78;

try {
  const { spec, command } = parseWrapper(process.argv);
  runConfined(spec, command);
} catch (error) {
  const hint = error instanceof KnownError && error.hint ? ` ${error.hint}` : '';
  console.error(`hermes-upkeep sandbox: ${messageOf(error)}${hint}`);
  process.exitCode = EXIT_MISCONFIGURED;
}
