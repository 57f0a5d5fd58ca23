import { DAY_MS, floorTo } from '../../../common/units.js';
import type { Context } from '../../core/context.js';
import { type Caller, seesJob } from '../../core/permissions.js';
import type { Range } from '../../core/scope.js';
import { noDeviceTime, type Run } from '../../model/capacity/runs.js';
import type { Compaction } from '../../model/compact.js';
import { cutsIn, type Span } from '../../model/ledger/day-parts.js';
import { type LedgerKey, parseRowName } from '../../model/ledger/ledger-key.js';
import { heldMsOf, LEDGER_STEP_MS } from '../../model/ledger/ledger-sums.js';
import { RowNames } from '../../model/tally-rows.js';
import { cutoffsOf } from '../../retention/cutoffs.js';
import { type Shard, shardsOf } from '../../store/key-layout.js';
import type { PoolRecord } from '../../store/pools.js';
import { CapacityReader } from './capacity-reader.js';
import { type DayPart, DayPlan } from './day-plan.js';
import { countedRange, type LedgerRange } from './range.js';
import { unstoredTotals } from './unstored.js';

export interface LedgerQuery extends LedgerRange {
  /** Times at which rows must be parted, such as a zone's midnights. They round down to a step. */
  cutsMs?: number[];
}

/** No span or run crosses a UTC midnight, or a cut other than those in `movedMs`. */
export interface LedgerVisitor {
  row?: (span: Span, pool: string, key: LedgerKey, sums: number[]) => void;
  /** All the devices' time. `node` is undefined where only held time is known: the run's total is then its held time. */
  capacity?: (run: Run, pool: string, node: string | undefined) => void;
}

export interface LedgerReading extends Range {
  /** The same time as a span, which has no end if it reaches the present. Whatever must add up to the reading uses it. */
  counted: Span;
  /** Set if the range begins before this time, up to which only the held time of some devices is known. */
  heldOnlyUntilMs: number | undefined;
  /** The cuts and ends, as they were rounded, at which the ledger could not be parted any more. */
  movedMs: number[];
  /** Of the pools' devices, whoever asks: time without a report that is neither bridged nor in maintenance. */
  unmeasuredMs: number;
  /** Time since the last report of nodes that report on time. Capacity has it as unmeasured; `unmeasuredMs` has not. */
  awaitedMs: number;
}

/** Visits the ledger of some pools over a range: what is stored, and the reports that are not compacted yet. */
export async function readLedger(
  context: Context,
  caller: Caller,
  pools: readonly PoolRecord[],
  query: LedgerQuery,
  visitor: LedgerVisitor,
): Promise<LedgerReading> {
  const range = await countedRange(context, query);
  const inner = (query.cutsMs ?? [])
    .map((cutMs) => floorTo(cutMs, LEDGER_STEP_MS))
    .filter((cutMs) => cutMs > range.fromMs && cutMs < Math.min(range.toMs, context.now() + DAY_MS));
  const cutsMs = [...new Set([range.fromMs, ...inner, range.toMs])].filter(Number.isFinite).sort((a, b) => a - b);
  const reader = new LedgerReader(context, caller, range, cutsMs, visitor);
  for (const shard of pools.flatMap(shardsOf)) await reader.read(shard);
  return reader.finish(pools);
}

class LedgerReader {
  private readonly nowMs: number;
  private readonly capacityFromMs: number;
  private readonly capacity: CapacityReader;
  private readonly names = new RowNames();
  private readonly keys = new Map<string, LedgerKey>();
  /** For each cut that could not be made, the start of the part that it lies in. */
  private readonly moved = new Map<number, number>();

  constructor(
    private readonly context: Context,
    private readonly caller: Caller,
    private readonly range: Span,
    private readonly cutsMs: number[],
    private readonly visitor: LedgerVisitor,
  ) {
    this.nowMs = context.now();
    this.capacityFromMs = cutoffsOf(context).capacityMs;
    this.capacity = new CapacityReader(context, cutsMs, this.nowMs, visitor.capacity);
  }

  async read(shard: Shard): Promise<void> {
    const { context, range } = this;
    const days = { fromMs: floorTo(range.fromMs, DAY_MS), toMs: Math.ceil(range.toMs / DAY_MS) * DAY_MS };
    const plan = new DayPlan(
      days,
      this.cutsMs,
      cutoffsOf(context).ledgerFineMs,
      floorTo(this.nowMs, DAY_MS),
      this.names,
    );
    const compactions = await this.snapshot(shard, plan);
    for (const part of plan.parts()) {
      this.visit(shard.pool, part);
      await context.giveWay();
    }
    for (const compaction of compactions) {
      for (const [fromMs, rows] of compaction.ledger.totals.byTime)
        this.visit(shard.pool, { fromMs, toMs: fromMs + LEDGER_STEP_MS, rows });
      this.capacity.keepUnstored(shard.pool, compaction, range.toMs);
      await context.giveWay();
    }
  }

  /** Capacity is read last, since only the ledger shows where the range's ends have moved to. */
  async finish(pools: readonly PoolRecord[]): Promise<LedgerReading> {
    const { range, moved, capacity, capacityFromMs } = this;
    const counted = { fromMs: moved.get(range.fromMs) ?? range.fromMs, toMs: moved.get(range.toMs) ?? range.toMs };
    await capacity.read(pools.flatMap(shardsOf), { ...counted, fromMs: Math.max(counted.fromMs, capacityFromMs) });
    const hasExpired = pools.some(({ createdMs }) => createdMs < Math.min(capacityFromMs, counted.toMs));
    const heldOnlyUntilMs = Math.max(capacity.heldOnlyUntilMs, hasExpired ? capacityFromMs : 0);
    return {
      counted,
      sinceMs: counted.fromMs,
      untilMs: Math.min(counted.toMs, this.nowMs),
      heldOnlyUntilMs: heldOnlyUntilMs > counted.fromMs ? heldOnlyUntilMs : undefined,
      movedMs: [...moved.keys()].sort((a, b) => a - b),
      unmeasuredMs: capacity.unmeasuredMs - capacity.awaitedMs,
      awaitedMs: capacity.awaitedMs,
    };
  }

  /** Fills the plan, and gives what was not stored at that instant. */
  private async snapshot(shard: Shard, plan: DayPlan, withoutState: boolean = true): Promise<Compaction[]> {
    const { context, range } = this;
    let snapshot;
    do snapshot = await context.store.compacted.ledger(shard, plan.reads(), range.toMs, withoutState);
    while (!plan.take(snapshot.members));
    return (await unstoredTotals(context, shard, snapshot.inputs, range.toMs)) ?? this.snapshot(shard, plan, false);
  }

  /** A part that an end of the range lies in counts as if that end were at its start. */
  private visit(pool: string, { rows, ...span }: DayPart): void {
    const { range, visitor } = this;
    for (const cutMs of cutsIn(span, this.cutsMs)) this.moved.set(cutMs, span.fromMs);
    if (span.toMs <= range.fromMs || span.toMs > range.toMs) return;
    for (const [name, sums] of rows) {
      const key = this.keys.get(name) ?? this.keys.set(name, parseRowName(name)).get(name)!;
      if (seesJob(this.caller, key)) visitor.row?.(span, pool, key, sums);
      if (!visitor.capacity || !(key.isOld || span.fromMs < this.capacityFromMs)) continue;
      const heldMs = heldMsOf(sums);
      const run = { ...span, ...noDeviceTime(), model: key.model, totalMs: heldMs, heldMs };
      if (heldMs > 0) visitor.capacity(run, pool, undefined);
    }
  }
}
