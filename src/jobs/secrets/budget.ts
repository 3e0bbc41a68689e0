import { HOUR } from '../../system/duration.js';
import type { Budget } from '../remedy.js';

/** Keys change only when someone types the command, so this stops nothing but a script that has run wild. */
export const TYPED_BUDGET: Budget = { max: 500, windowMs: HOUR };
