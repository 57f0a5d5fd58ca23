import { groupBy } from '../../../common/group-by.js';
import type { Context } from '../../core/context.js';
import { type Caller, seesJob, UNRESTRICTED } from '../../core/permissions.js';
import type { AllocationLedger } from '../../model/ledger/allocation-ledger.js';
import { cutSpan, DayParts, type Span } from '../../model/ledger/day-parts.js';
import { type LedgerKey, parseRowName } from '../../model/ledger/ledger-key.js';
import { type FiledPiece, oldPieces, type Piece, prorate } from '../../model/ledger/pieces.js';
import { type Shard, shardsOf } from '../../store/key-layout.js';
import type { PoolRecord } from '../../store/pools.js';
import { allocationsInShard, type RecordedAllocation } from './records.js';

export interface ClippedPiece extends Piece {
  key: LedgerKey;
  /** Its sums are a share, by time, of those of a longer span. */
  isProrated: boolean;
}

/** An allocation with what it added to the ledger's totals within a range. */
export interface ClippedAllocation {
  record: RecordedAllocation;
  pieces: ClippedPiece[];
}

/**
 * The allocations that were charged within a range, some at a time. `range` is what `readLedger` counted. No piece
 * crosses a UTC midnight or one of `cutsMs`, which is in order.
 */
export async function* clippedAllocations(
  context: Context,
  caller: Caller,
  pools: readonly PoolRecord[],
  range: Span,
  cutsMs: readonly number[] = [],
): AsyncGenerator<{ allocations: ClippedAllocation[]; progress: number }> {
  const { timeZone } = await context.store.billingSite.get();
  const shards = pools.flatMap(shardsOf);
  for (const [done, shard] of shards.entries()) {
    const clipper = new Clipper(context, caller, shard, range, cutsMs, timeZone);
    const lived = { sinceMs: range.fromMs, untilMs: range.toMs };
    // A record has only its last names. The caller sees each piece by the names of its time, as in the totals.
    for await (const records of allocationsInShard(context, UNRESTRICTED, shard, lived)) {
      yield { allocations: await clipper.clip(records), progress: done / shards.length };
    }
  }
}

/** Finds what the allocations of one shard were charged within a range. */
export class Clipper {
  private readonly filed: FiledPieces;
  private readonly parts: DayParts;

  constructor(
    private readonly context: Context,
    private readonly caller: Caller,
    shard: Shard,
    private readonly range: Span,
    private readonly cutsMs: readonly number[],
    billingZone: string,
  ) {
    this.filed = new FiledPieces(context, shard, range);
    this.parts = DayParts.of(billingZone);
  }

  async clip(records: RecordedAllocation[]): Promise<ClippedAllocation[]> {
    if (records.some(({ ledger }) => ledger.filed)) await this.filed.refresh();
    const allocations: ClippedAllocation[] = [];
    for (const record of records) {
      const { ledger } = record;
      const all = [...this.filed.of(ledger), ...(ledger.pieces ?? []), ...oldPieces(ledger, this.parts)];
      const pieces = all.flatMap((piece) => clip(piece, this.range, this.cutsMs));
      const visible = pieces.filter(({ key }) => seesJob(this.caller, key));
      if (visible.length > 0) allocations.push({ record, pieces: visible });
      await this.context.giveWay();
    }
    return allocations;
  }
}

function clip(piece: Piece, range: Span, cutsMs: readonly number[]): ClippedPiece[] {
  const within = { fromMs: Math.max(piece.fromMs, range.fromMs), toMs: Math.min(piece.toMs, range.toMs) };
  if (within.fromMs >= within.toMs) return [];
  const key = parseRowName(piece.row);
  return cutSpan(within, cutsMs).map((span) => {
    const isPart = span.fromMs > piece.fromMs || span.toMs < piece.toMs;
    return { ...prorate(piece, span), key, isProrated: isPart || key.isOld };
  });
}

const identityOf = ({ node, id, startMs }: FiledPiece | AllocationLedger): string => `${node} ${startMs} ${id}`;

/** The pieces that a shard's long-lived allocations have stored apart, within a range. */
class FiledPieces {
  private revision: number | undefined;
  private byAllocation = new Map<string, FiledPiece[]>();

  constructor(
    private readonly context: Context,
    private readonly shard: Shard,
    private readonly range: Span,
  ) {}

  /** Call it after reading the records, so that it has every piece that has left them. */
  async refresh(): Promise<void> {
    const { store } = this.context;
    const revision = await store.pieces.revision(this.shard, this.range);
    if (revision === this.revision) return;
    this.revision = revision;
    const pieces: FiledPiece[] = [];
    for await (const some of store.pieces.overlapping(this.shard, this.range)) {
      for (const piece of some) pieces.push(piece);
      await this.context.giveWay();
    }
    this.byAllocation = groupBy(pieces, identityOf);
  }

  /** Without those that were filed after the record was read, which it still has itself. */
  of(ledger: AllocationLedger): Piece[] {
    const untilMs = ledger.filed?.untilMs ?? 0;
    return this.byAllocation.get(identityOf(ledger))?.filter(({ toMs }) => toMs <= untilMs) ?? [];
  }
}
