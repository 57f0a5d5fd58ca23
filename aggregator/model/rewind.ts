import { MINUTE_MS } from '../../common/units.js';
import type { CompactedState } from './compact.js';
import { decodeBlock, encodeBlock } from './history/block.js';
import { decodeChunk } from './history/packed-chunk.js';
import { rewindTier } from './history/tiers.js';
import type { AllocationLedger } from './ledger/allocation-ledger.js';
import type { Span } from './ledger/day-parts.js';
import { prorate } from './ledger/pieces.js';
import { subtracted } from './tally.js';

/** What the store has of a node from its last rightly dated report on. */
export interface CompactedAhead {
  state: CompactedState;
  finished: AllocationLedger[];
  /** In the order of TIERS. */
  chunks: Buffer[][];
  /** The times after that report for which the node has none. */
  gaps: Span[];
}

/** A node's compacted state as it was at `lastMs`. Allocations that had begun by then are running again. */
export function rewindState({ state, finished, chunks, gaps }: CompactedAhead, lastMs: number): CompactedState {
  return {
    ...state,
    tiers: state.tiers.map((tier, at) => rewindTier(tier, chunks[at]!.flatMap(decodeChunk), lastMs)),
    running: [...finished, ...state.running]
      .filter(({ startMs }) => startMs < lastMs)
      .map((ledger) => rewindLedger(ledger, lastMs, gaps)),
  };
}

/** A block without its reports that end after `lastMs`; undefined if it has no others. */
export function rewindBlock(bytes: Buffer, lastMs: number): Buffer | undefined {
  const block = decodeBlock(bytes);
  const spans = block.spans.filter(({ toMs }) => toMs <= lastMs);
  return spans.length > 0 ? encodeBlock({ ...block, spans }) : undefined;
}

/** An allocation's whole sums are cut in proportion to time. Its pieces and the bills' sums are kept by time, and are exact. */
function rewindLedger(ledger: AllocationLedger, lastMs: number, gaps: Span[]): AllocationLedger {
  if (ledger.endMs <= lastMs) return ledger;
  const keptMs = lastMs - ledger.startMs;
  const gapsMs = gaps.reduce((sum, gap) => sum + Math.max(0, Math.min(gap.toMs, ledger.endMs) - gap.fromMs), 0);
  const share = keptMs / Math.max(keptMs, ledger.endMs - ledger.startMs - gapsMs);
  const cut = (sums: number[]): number[] => sums.map((sum) => Math.round(sum * share));
  const steps = Math.ceil(keptMs / ledger.stepMs);
  const outline = (track: number[]): number[] => track.slice(0, 2 * steps);
  let { stepMs } = ledger;
  // The jump stretched the outline's step, perhaps far beyond the allocation's whole life.
  while (stepMs / 2 >= Math.max(keptMs, MINUTE_MS)) stepMs /= 2;
  const sums = cut(ledger.sums);
  const kept = { fromMs: ledger.startMs, toMs: lastMs };
  const pieces = ledger.pieces?.filter(({ fromMs }) => fromMs < lastMs).map((piece) => prorate(piece, kept));
  const filed = ledger.filed && {
    untilMs: Math.min(ledger.filed.untilMs, lastMs),
    sums: (pieces ?? []).reduce((left, piece) => subtracted(left, piece.sums), sums),
  };
  return {
    ...ledger,
    endMs: lastMs,
    stepMs,
    ...{ sums, pieces, filed },
    millicores: outline(ledger.millicores),
    mib: outline(ledger.mib),
    devices: ledger.devices.map((one) => ({ ...one, sums: cut(one.sums), utilization: outline(one.utilization) })),
  };
}
