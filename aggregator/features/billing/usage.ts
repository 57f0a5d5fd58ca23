import { DAY_MS, HOUR_MS } from '../../../common/units.js';
import {
  type GetUsageRequest,
  type GetUsageResponse,
  Price as PriceMessage,
} from '../../../proto/generated/poolstat/v1/ledger.js';
import type { Context } from '../../core/context.js';
import type { Caller } from '../../core/permissions.js';
import type { Range } from '../../core/scope.js';
import type { Call } from '../../core/service.js';
import { Pricer } from '../../model/billing/charges.js';
import { decimalOf } from '../../model/billing/money.js';
import { monthsBetween, monthSpan } from '../../model/billing/months.js';
import type { Price } from '../../model/billing/price.js';
import type { Span } from '../../model/ledger/day-parts.js';
import type { LedgerKey } from '../../model/ledger/ledger-key.js';
import { cutoffsOf } from '../../retention/cutoffs.js';
import type { PoolRecord } from '../../store/pools.js';
import { clippedAllocations } from '../jobs/clip.js';
import { expiredNotes } from '../jobs/export.js';
import { ledgerPools } from '../ledger/pools.js';
import { coarseNotes, Days, ledgerRangeOf, stepNotes } from '../ledger/range.js';
import { type LedgerVisitor, readLedger } from '../ledger/read.js';
import { ledgerNotes, unmeasuredNotes } from '../ledger/totals.js';
import { coverageOf } from '../nodes/coverage.js';
import { fromMessage } from './price-messages.js';
import { Cut } from './usage-cut.js';
import { keyNotes, proratedNote, roundingNotes } from './usage-notes.js';
import { UsageRows } from './usage-rows.js';

export async function getUsage(
  context: Context,
  request: GetUsageRequest,
  { caller }: Call,
): Promise<GetUsageResponse> {
  const nowMs = context.now();
  const terms = await context.store.prices.terms();
  const { currency, labels } = terms.site;
  const timeZone = request.timeZone || terms.site.timeZone;
  const days = new Days(timeZone);
  const cut = new Cut(request, days, labels);
  const asked = ledgerRangeOf(request, nowMs, 30 * DAY_MS);
  const trial = Object.entries(request.prices).map(trialPrice);
  const pricer = new Pricer(terms, trial);
  const pools = await ledgerPools(context, caller, request.pool);
  const cutsMs = [
    ...(cut.period === 'day' ? days.midnights(context, asked) : []),
    ...(cut.period === 'month' ? monthStarts(context, asked, timeZone) : []),
    ...pricer.list.changesBetween(asked.sinceMs - DAY_MS, Infinity),
  ].sort((a, b) => a - b);

  const usage = new UsageRows(cut, pricer, currency, timeZone);
  const taken = new Map<LedgerKey, boolean>();
  const row: LedgerVisitor['row'] = (span, pool, key, sums) => {
    const isTaken = taken.get(key) ?? taken.set(key, cut.takesKey(key)).get(key)!;
    if (!cut.needsAllocations && isTaken) usage.add({ span, pool, key, sums });
  };
  const reading = await readLedger(context, caller, pools, { ...asked, cutsMs }, { row });
  const notes = [
    ...(await coarseNotes(context, asked, reading)),
    ...stepNotes(asked, reading),
    ...keyNotes([...taken.keys()], cut, request, terms.site, trial),
  ];
  if (cut.needsAllocations)
    notes.push(...(await addAllocations(context, caller, pools, reading.counted, cutsMs, cut, usage)));

  const { sinceMs, untilMs, unmeasuredMs } = reading;
  const sum = usage.total();
  const { rows, total } = usage.toMessages(reading, sum);
  notes.push(...ledgerNotes(sum.sums), ...unmeasuredNotes(reading));
  if (pricer.list.rates.length + trial.length > 0) notes.push(...pricer.unpricedNotes(sum.charges));
  notes.push(...roundingNotes(rows, total, currency));
  const coverage = await coverageOf(context, pools);
  const silent = coverage.nodesExpected - coverage.nodesReporting;
  if (silent > 0 && untilMs > nowMs - context.settings.lateHorizonMs) {
    notes.push(
      `${silent} ${silent === 1 ? 'node is' : 'nodes are'} not reporting; anything spooled will be added later`,
    );
  }
  return {
    rows,
    total,
    sinceMs,
    untilMs,
    notes,
    coverage,
    by: cut.by,
    currency,
    pools: pools.map(({ name }) => name),
    unmeasuredDeviceHours: unmeasuredMs / HOUR_MS,
  };
}

function trialPrice([name, amount]: [string, number]): Price {
  const isCompute = /^(cpu|memory)$/i.test(name);
  const target = isCompute
    ? { resource: name.toLowerCase(), unitPrice: Number.isFinite(amount) ? decimalOf(amount) : `${amount}` }
    : { model: name };
  return fromMessage(PriceMessage.create({ ...target, perDeviceHour: amount }), '1970-01-01');
}

function monthStarts(context: Context, { sinceMs, untilMs }: Range, timeZone: string): number[] {
  const fromMs = Math.max(sinceMs, cutoffsOf(context).ledgerMs) - DAY_MS;
  const months = monthsBetween(fromMs, Math.min(untilMs, context.now()) + DAY_MS, timeZone);
  return months.map((month) => monthSpan(month, timeZone).fromMs);
}

/** Fills the rows from the records of single allocations, and says where those fall short of the ledger's totals. */
async function addAllocations(
  context: Context,
  caller: Caller,
  pools: PoolRecord[],
  range: Span,
  cutsMs: number[],
  cut: Cut,
  usage: UsageRows,
): Promise<string[]> {
  let proratedCount = 0;
  for await (const { allocations } of clippedAllocations(context, caller, pools, range, cutsMs)) {
    for (const { record, pieces } of allocations.filter(({ record }) => cut.takesAllocation(record.ledger))) {
      const taken = pieces.filter(({ key }) => cut.takesKey(key));
      for (const piece of taken)
        usage.add({ span: piece, pool: record.pool, key: piece.key, sums: piece.sums, allocation: record.ledger });
      if (taken.some(({ isProrated }) => isProrated)) proratedCount++;
    }
  }
  return [...expiredNotes(context, range.fromMs), ...(proratedCount > 0 ? [proratedNote(proratedCount)] : [])];
}
