import { DAY_MS, HOUR_MS, MINUTE_MS } from '../../../common/units.js';
import { VENDOR_IDS } from '../../../common/vendors.js';
import { COMPACT_AFTER_MS } from '../../compaction/schedule.js';
import type { AggregatorSettings } from '../../core/settings/index.js';
import { SLOT_MS } from '../../model/buckets/slot-sums.js';
import { BLOCK_REPORTS } from '../../model/history/block.js';
import {
  ALLOCATION_COLUMNS,
  DEVICE_COLUMNS,
  NODE_COLUMNS,
  TIERED_DEVICE_IDS,
  TIERED_NODE_IDS,
} from '../../model/history/columns.js';
import { LEDGER_STEP_MS } from '../../model/ledger/ledger-sums.js';
import type { ShardGrowth } from '../../store/growth.js';

/** What each thing takes in Redis, rounded up from the benchmark's measurements on busy nodes (its section `sizes`). */
const BYTES = {
  rawValue: 1,
  /** A column that is the same throughout a block. */
  steadyColumn: 4,
  block: 600,
  fiveMinuteValue: 4.2,
  hourlyValue: 5.2,
  node: 45_000,
  reportValue: 14,
  slot: 300,
  poolBucket: 1000,
  ledgerRow: 135,
  finishedAllocation: 2400,
  allocationDay: 140,
  capacityNodeDay: 560,
};

/** A day's hourly marks, against its steps. */
const MARKS_SHARE = 0.125;

/** Guesses, for a store too new to show more. */
const LEDGER_ROWS_PER_SHARD = 40;
export const ALLOCATION_LIFE_MS = 4 * DAY_MS;

const STEADY_COLUMNS = NODE_COLUMNS.filter(({ steady }) => steady).length;
const NODE_VALUES = NODE_COLUMNS.length - STEADY_COLUMNS;
const DEVICE_VALUES = Math.max(
  ...VENDOR_IDS.map((id) => DEVICE_COLUMNS.filter(({ vendor = id }) => vendor === id).length),
);

export interface NodeShape {
  intervalMs: number;
  devices: number;
  allocations: number;
}

/** An estimate of what one pool will need once every retention period has filled. */
export function projectPoolBytes(
  settings: AggregatorSettings,
  shards: number,
  nodes: NodeShape[],
  observed: ShardGrowth[] = [],
): number {
  if (nodes.length === 0) return 0;
  let bytes = 0;
  for (const { intervalMs, devices, allocations } of nodes) {
    const values = NODE_VALUES + devices * DEVICE_VALUES + allocations * ALLOCATION_COLUMNS.length;
    const blockMs = Math.min(COMPACT_AFTER_MS, BLOCK_REPORTS * intervalMs);
    const tierBytes =
      (settings.retainFiveMinuteMs / (5 * MINUTE_MS)) * BYTES.fiveMinuteValue +
      (settings.retainHourlyMs / HOUR_MS) * BYTES.hourlyValue;
    bytes +=
      (settings.retainRawMs / intervalMs) * values * BYTES.rawValue +
      (settings.retainRawMs / blockMs) * (BYTES.block + STEADY_COLUMNS * BYTES.steadyColumn);
    bytes += tierBytes * (TIERED_NODE_IDS.length + devices * TIERED_DEVICE_IDS.length) + BYTES.node;
    bytes += (COMPACT_AFTER_MS / intervalMs) * values * BYTES.reportValue;
    bytes += (settings.retainJobsMs / DAY_MS) * allocations * BYTES.allocationDay;
    if (devices > 0) bytes += (settings.retainPoolHourlyMs / DAY_MS) * BYTES.capacityNodeDay;
  }
  const shardsInUse = Math.min(shards, nodes.length);
  const allocations = nodes.reduce((sum, node) => sum + node.allocations, 0);
  const atLeast = (guess: number, field: keyof ShardGrowth): number =>
    Math.max(
      guess,
      observed.reduce((sum, shard) => sum + shard[field], 0),
    );
  const finishedBytesPerDay = allocations * (DAY_MS / ALLOCATION_LIFE_MS) * BYTES.finishedAllocation;
  bytes += (settings.retainJobsMs / DAY_MS) * atLeast(finishedBytesPerDay, 'finishedBytesPerDay');
  const ledgerStepBytes = Math.min(shardsInUse * LEDGER_ROWS_PER_SHARD, allocations) * BYTES.ledgerRow;
  bytes +=
    (1 + MARKS_SHARE) *
    (settings.retainLedgerFineMs / LEDGER_STEP_MS) *
    atLeast(ledgerStepBytes, 'ledgerFineStepBytes');
  bytes += (settings.retainLedgerMs / DAY_MS) * atLeast(ledgerStepBytes, 'ledgerDailyStepBytes');
  bytes += shardsInUse * (settings.lateHorizonMs / SLOT_MS) * BYTES.slot;
  const buckets =
    (settings.retainPoolMinuteMs / MINUTE_MS) * (1 + 1 / 5 + 1 / 15) + settings.retainPoolHourlyMs / HOUR_MS;
  return Math.round(bytes + buckets * BYTES.poolBucket);
}
