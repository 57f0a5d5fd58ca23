import { formatTimeWithZone, namedZone } from '../../../common/formats/time-zone.js';
import { groupBy } from '../../../common/group-by.js';
import { DAY_MS, HOUR_MS } from '../../../common/units.js';
import type {
  AllocationRecord,
  ExportAllocationsRequest,
  ExportAllocationsResponse,
} from '../../../proto/generated/poolstat/v1/jobs.js';
import type { Context } from '../../core/context.js';
import type { Caller } from '../../core/permissions.js';
import type { Range } from '../../core/scope.js';
import type { Call } from '../../core/service.js';
import { Charges, Pricer } from '../../model/billing/charges.js';
import { toNumber } from '../../model/billing/money.js';
import type { Span } from '../../model/ledger/day-parts.js';
import { addInto } from '../../model/tally.js';
import { cutoffsOf } from '../../retention/cutoffs.js';
import { shardsOf } from '../../store/key-layout.js';
import type { PoolRecord } from '../../store/pools.js';
import { ledgerPools } from '../ledger/pools.js';
import { coarseNotes, ledgerRangeOf, stepNotes } from '../ledger/range.js';
import { readLedger } from '../ledger/read.js';
import { ledgerNotes, toLedgerTotals, unmeasuredNotes } from '../ledger/totals.js';
import { coverageOf } from '../nodes/coverage.js';
import { type ClippedAllocation, clippedAllocations } from './clip.js';
import { allocationsInShard, toAllocationRecord } from './records.js';

const ALLOCATIONS_PER_MESSAGE = 250;

interface Row {
  record: AllocationRecord;
  sums: number[];
}

/** `total` gathers the charges of all the rows. */
interface Billing {
  pricer: Pricer;
  currency: string;
  total: Charges;
}

type Batches = AsyncGenerator<{ rows: Row[]; progress: number }>;

export async function* exportAllocations(
  context: Context,
  request: ExportAllocationsRequest,
  { caller }: Call,
): AsyncGenerator<ExportAllocationsResponse> {
  const asked = ledgerRangeOf(request, context.now(), DAY_MS);
  const pools = await ledgerPools(context, caller, request.pool);
  const reading = await readLedger(context, caller, pools, asked, {});
  const { sinceMs, untilMs } = request.clip ? reading : asked;
  const common = {
    sinceMs,
    untilMs,
    coverage: await coverageOf(context, pools),
    unmeasuredDeviceHours: reading.unmeasuredMs / HOUR_MS,
  };
  const total: number[] = [];
  let proratedCount = 0;
  const terms = await context.store.prices.terms();
  const billing = { pricer: new Pricer(terms), currency: terms.site.currency, total: new Charges() };
  const batches = request.clip
    ? clippedRows(context, caller, pools, reading.counted, billing)
    : wholeRows(context, caller, pools, asked);
  for await (const { rows, progress } of batches) {
    for (const { sums } of rows) addInto(total, sums);
    proratedCount += rows.filter(({ record }) => record.prorated).length;
    do {
      const allocations = rows.splice(0, ALLOCATIONS_PER_MESSAGE).map(({ record }) => record);
      yield { ...common, allocations, progress, notes: [] };
    } while (rows.length > 0);
  }
  const notes = [
    ...(request.clip ? [...(await coarseNotes(context, asked, reading)), ...stepNotes(asked, reading)] : []),
    ...expiredNotes(context, sinceMs),
    ...(proratedCount > 0 ? [proratedNote(proratedCount)] : []),
    ...ledgerNotes(total),
    ...(terms.prices.length > 0 ? billing.pricer.unpricedNotes(billing.total) : []),
    ...unmeasuredNotes(reading),
  ];
  yield { ...common, allocations: [], progress: 1, notes };
}

async function* wholeRows(context: Context, caller: Caller, pools: PoolRecord[], range: Range): Batches {
  const shards = pools.flatMap(shardsOf);
  for (const [done, shard] of shards.entries()) {
    for await (const records of allocationsInShard(context, caller, shard, range)) {
      const rows = records.map((one): Row => {
        const model = [...new Set(one.ledger.devices.map((device) => device.model))].join(', ');
        return { record: { ...toAllocationRecord(one), model }, sums: one.ledger.sums };
      });
      yield { rows, progress: done / shards.length };
    }
  }
}

async function* clippedRows(
  context: Context,
  caller: Caller,
  pools: PoolRecord[],
  range: Span,
  billing: Billing,
): Batches {
  const cutsMs = billing.pricer.list.changesBetween(range.fromMs, range.toMs);
  for await (const { allocations, progress } of clippedAllocations(context, caller, pools, range, cutsMs))
    yield { rows: allocations.flatMap((allocation) => toClippedRows(allocation, billing)), progress };
}

/** One row for each owner, group, namespace, queue and model that the allocation was charged under. */
function toClippedRows({ record, pieces }: ClippedAllocation, { pricer, currency, total }: Billing): Row[] {
  const whole = toAllocationRecord(record);
  const byNames = groupBy(pieces, ({ key }) =>
    JSON.stringify([key.owner, key.group, key.namespace, key.queue, key.model]),
  );
  return [...byNames.values()].map((some) => {
    const sums: number[] = [];
    const charges = new Charges();
    for (const piece of some) {
      addInto(sums, piece.sums);
      pricer.charge(record.pool, piece.key, piece.fromMs, piece.sums, charges, total);
    }
    const amount = charges.amount();
    const money = amount === undefined ? {} : { cost: toNumber(amount), currency };
    const { owner, group, namespace, queue, model, isOld } = some[0]!.key;
    const names = { owner, group, namespace, queue: isOld ? whole.queue : queue, model };
    const prorated = some.some(({ isProrated }) => isProrated);
    return { record: { ...whole, ...names, ...money, prorated, totals: toLedgerTotals(sums) }, sums };
  });
}

function proratedNote(count: number): string {
  return (
    `${count} ${count === 1 ? 'row is' : 'rows are'} prorated by time, so the sum may differ from usage: an allocation's use ` +
    'is kept by billing day, or for its whole life if release 0.1.0 counted it'
  );
}

/** Says so if a range begins before the oldest records of allocations that are kept. */
export function expiredNotes(context: Context, sinceMs: number): string[] {
  const { jobsMs } = cutoffsOf(context);
  if (sinceMs >= jobsMs) return [];
  const before = formatTimeWithZone(jobsMs, namedZone('UTC'));
  return [
    `single allocations' use from before ${before} has expired (--retain-jobs), though usage still has its total`,
  ];
}
