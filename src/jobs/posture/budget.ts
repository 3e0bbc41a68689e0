import { HOUR } from '../../system/duration.js';
import type { Budget } from '../remedy.js';

/** These actions are only ever typed, so this stops no more than a script that restarts the gateway in a loop. */
export const TYPED_BUDGET: Budget = { max: 20, windowMs: HOUR };
