import { createHash } from 'node:crypto';
import { MINUTE_MS } from '../../common/units.js';

/** Committed reports are compacted after this long, or sooner once there are this many. */
export const COMPACT_AFTER_MS = 5 * MINUTE_MS;
export const COMPACT_BATCH_REPORTS = 128;

const SOONEST_MS = MINUTE_MS;

/** For a stream's first reports. It differs by node, or a fleet that connects at once would stay due at once for good. */
export function firstCompactAfterMs(node: string): number {
  return SOONEST_MS + (createHash('sha256').update(node).digest().readUInt32BE() % (COMPACT_AFTER_MS - SOONEST_MS));
}
