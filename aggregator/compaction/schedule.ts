import { createHash } from 'node:crypto';
import { MINUTE_MS } from '../../common/units.js';

/** Committed reports are derived after this long, or sooner once there are this many. */
export const DERIVE_AFTER_MS = 5 * MINUTE_MS;
export const DERIVE_BATCH_REPORTS = 128;

const SOONEST_MS = MINUTE_MS;

/** For a stream's first reports. It differs by node, or a fleet that connects at once would stay due at once for good. */
export function firstDeriveAfterMs(node: string): number {
  return SOONEST_MS + (createHash('sha256').update(node).digest().readUInt32BE() % (DERIVE_AFTER_MS - SOONEST_MS));
}
