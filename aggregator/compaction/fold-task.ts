import { floorTo, HOUR_MS, MINUTE_MS } from '../../common/units.js';
import type { Context, Task } from '../core/context.js';
import { type Bucket, BUCKET_KINDS } from '../model/buckets/bucket.js';
import { foldSlots, mergeBuckets } from '../model/buckets/fold.js';
import { SLOT_MS } from '../model/buckets/slot-sums.js';
import { type BucketStore, type DirtyMark, PERIODS_SECONDS } from '../store/buckets.js';
import type { Lease } from '../store/leases.js';
import type { PoolRecord } from '../store/pools.js';

/** Beyond the pool's longest interval: the agents' jitter, the trip and the commit. */
const GRACE_MARGIN_MS = 4000;

/** Folds slots into buckets once every node has had the time to report for them, and again when late reports arrive. */
export function foldTask(context: Context): Task {
  const { store } = context;
  const foldedUntilMs = new Map<string, number>();
  let checkedServersMs = -Infinity;
  return {
    name: 'fold',
    intervalMs: 1000,
    async run(signal) {
      const pools = [...(await store.pools.all()).values()];
      if (performance.now() - checkedServersMs > 5000) {
        const servers = await store.servers.identity();
        for (const pool of pools) await store.buckets.refoldIfMoved(pool, servers);
        checkedServersMs = performance.now();
      }
      for (const pool of pools) {
        const closedBeforeMs = await slotsClosedBeforeMs(context, pool);
        // The minute that is filling is dirty all the time, and worth folding only when a slot of it has closed.
        const dueBeforeMs =
          foldedUntilMs.get(pool.name) === closedBeforeMs ? floorTo(closedBeforeMs, MINUTE_MS) : closedBeforeMs;
        const marks = (await store.buckets.dirtyMarks(pool)).filter(({ minuteMs }) => minuteMs < dueBeforeMs);
        if (marks.length === 0) continue;
        await store.leases.withLease({ work: 'fold', pool: pool.name }, async (lease) => {
          // The newest first, so that a long backlog does not hold up the present.
          const hours = [...new Set(marks.map(({ minuteMs }) => floorTo(minuteMs, HOUR_MS)))].sort((a, b) => b - a);
          for (const hourMs of hours) {
            if (!lease.hasTime() || signal.aborted) return;
            const ofHour = marks.filter(({ minuteMs }) => floorTo(minuteMs, HOUR_MS) === hourMs);
            await foldHour(store.buckets, pool, lease, ofHour, closedBeforeMs);
            foldedUntilMs.set(pool.name, closedBeforeMs);
          }
        });
      }
    },
  };
}

async function slotsClosedBeforeMs({ store, now }: Context, pool: PoolRecord): Promise<number> {
  let longestIntervalMs = 0;
  for (const { intervalMs, state } of await store.directory.inPool(pool.name)) {
    if (state !== 'retired') longestIntervalMs = Math.max(longestIntervalMs, intervalMs);
  }
  return floorTo(now() - longestIntervalMs - GRACE_MARGIN_MS, SLOT_MS);
}

/** Folds the marked minutes of one hour, and the longer buckets that they lie in. */
async function foldHour(
  buckets: BucketStore,
  pool: PoolRecord,
  lease: Lease,
  marks: DirtyMark[],
  closedBeforeMs: number,
): Promise<void> {
  const minutes = [...new Set(marks.map(({ minuteMs }) => minuteMs))];
  const [firstMs, lastMs] = [Math.min(...minutes), Math.max(...minutes)];
  const slots = await buckets.slots(pool, firstMs, Math.min(lastMs + MINUTE_MS, closedBeforeMs));
  if (!slots) return buckets.clearMarks(marks);

  const folded = minutes.map((minuteMs) => {
    const ofMinute = [...slots.byTime].filter(([slotMs]) => floorTo(slotMs, MINUTE_MS) === minuteMs);
    return { timeMs: minuteMs, ...foldSlots(ofMinute.map(([, tally]) => tally)) };
  });
  const hourMs = floorTo(firstMs, HOUR_MS);
  const writes: Parameters<BucketStore['write']>[2] = [];
  for (const kind of BUCKET_KINDS) {
    const stored = await buckets.read(pool.name, kind, 60, hourMs, hourMs + HOUR_MS);
    const ofHour: Bucket[] = [
      ...stored.filter(({ timeMs }) => !minutes.includes(timeMs)),
      ...folded.map((minute) => ({ timeMs: minute.timeMs, rows: Object.fromEntries(minute[kind]) })),
    ];
    for (const period of PERIODS_SECONDS) {
      for (const timeMs of new Set(minutes.map((minuteMs) => floorTo(minuteMs, period * 1000)))) {
        const tally = mergeBuckets(ofHour.filter((bucket) => floorTo(bucket.timeMs, period * 1000) === timeMs));
        writes.push({ kind, period, timeMs, tally });
      }
    }
  }
  if (!(await buckets.write(pool.name, lease, writes))) return;
  await buckets.clearMarks(marks.filter(({ minuteMs }) => minuteMs + MINUTE_MS <= closedBeforeMs));
}
