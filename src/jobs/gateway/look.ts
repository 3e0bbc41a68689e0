import type { LookContext, Observation } from '../job.js';
import type { GatewayReason, GatewaySettings } from './job.js';

export async function look(
  _context: LookContext<GatewaySettings>,
): Promise<Observation<GatewaySettings, GatewayReason>[]> {
  return [];
}
