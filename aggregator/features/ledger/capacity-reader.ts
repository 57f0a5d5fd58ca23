import type { Context } from '../../core/context.js';
import type { RunChunk } from '../../model/capacity/capacity-writer.js';
import { clipRun, type Run } from '../../model/capacity/runs.js';
import type { Compaction } from '../../model/compact.js';
import { cutSpan, type Span } from '../../model/ledger/day-parts.js';
import { statusOf } from '../../model/node-status.js';
import type { Shard } from '../../store/key-layout.js';

/** What a node has in no stored chunk. */
interface Unstored {
  pool: string;
  node: string;
  chunks: RunChunk[];
  /** The end of its last report, and its time since then. */
  throughMs: number;
  silence: RunChunk[];
}

/** Reads what became of the devices' time in a range. With nobody to visit, it reads only the gaps. */
export class CapacityReader {
  unmeasuredMs = 0;
  awaitedMs = 0;
  /** The end of the latest time that release 0.1.0 compacted for any of the nodes. */
  heldOnlyUntilMs = 0;
  private readonly unstored: Unstored[] = [];
  /** For each pool and node, where its unstored runs begin. They may have been stored since. */
  private readonly unstoredFromMs = new Map<string, number>();

  constructor(
    private readonly context: Context,
    private readonly cutsMs: number[],
    private readonly nowMs: number,
    private readonly visit: ((run: Run, pool: string, node: string) => void) | undefined,
  ) {}

  /** Call it for every node before `read`, whose range must not end after `untilMs`. */
  keepUnstored(pool: string, compaction: Compaction, untilMs: number): void {
    const { node, capacity, throughMs, heldOnlyUntilMs = 0 } = compaction;
    this.heldOnlyUntilMs = Math.max(this.heldOnlyUntilMs, heldOnlyUntilMs);
    capacity.close();
    // A node with no report has nothing unstored. It can still have chunks, from before it was forgotten.
    this.unstoredFromMs.set(`${pool} ${node}`, capacity.closed[0]?.runs[0]!.fromMs ?? (throughMs || Infinity));
    const chunks = capacity.closed.splice(0).filter(({ isGap }) => isGap || this.visit);
    if (throughMs < Math.min(untilMs, this.nowMs)) compaction.addSilence(this.nowMs);
    this.unstored.push({ pool, node, chunks, throughMs, silence: capacity.closed });
  }

  async read(shards: Shard[], range: Span): Promise<void> {
    if (range.fromMs >= range.toMs) return;
    await this.readUnstored(range);
    for (const shard of shards) await this.readStored(shard, range);
  }

  private async readUnstored(range: Span): Promise<void> {
    const directory = await this.context.store.directory.all();
    for (const { pool, node, chunks, throughMs, silence } of this.unstored) {
      for (const chunk of chunks) this.take(pool, chunk, range);
      const beforeMs = this.unmeasuredMs;
      for (const chunk of silence) this.take(pool, chunk, range);
      const record = directory.get(node);
      if (record && statusOf(this.nowMs - throughMs, record.intervalMs) === 'ready')
        this.awaitedMs += this.unmeasuredMs - beforeMs;
      await this.context.giveWay();
    }
  }

  private async readStored(shard: Shard, range: Span): Promise<void> {
    for (const isGap of this.visit ? [true, false] : [true]) {
      for await (const chunks of this.context.store.capacity.chunks(shard, isGap, range)) {
        for (const chunk of chunks) {
          const untilMs = this.unstoredFromMs.get(`${shard.pool} ${chunk.node}`) ?? Infinity;
          if (chunk.runs[0]!.fromMs < untilMs) this.take(shard.pool, chunk, range);
          await this.context.giveWay();
        }
      }
    }
  }

  private take(pool: string, { node, runs }: RunChunk, range: Span): void {
    const { visit } = this;
    for (const whole of runs) {
      if (Math.max(whole.fromMs, range.fromMs) >= Math.min(whole.toMs, range.toMs)) continue;
      const run = clipRun(whole, range);
      this.unmeasuredMs += run.unmeasuredMs;
      if (visit) for (const span of cutSpan(run, this.cutsMs)) visit(clipRun(run, span), pool, node);
    }
  }
}
