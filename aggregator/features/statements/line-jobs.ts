import type {
  ListStatementJobsRequest,
  ListStatementJobsResponse,
  StatementJob,
} from '../../../proto/generated/poolstat/v1/statements.js';
import type { Context } from '../../core/context.js';
import { compareText, latestFirst, pageOf } from '../../core/paging.js';
import { type Caller, seesNamespace } from '../../core/permissions.js';
import { notFound } from '../../core/scope.js';
import type { Call } from '../../core/service.js';
import { formatMoney, parseMoney, roundMoney } from '../../model/billing/money.js';
import { billableQuantities, costOf } from '../../model/billing/resources.js';
import { clippedAllocations } from '../jobs/clip.js';
import { ledgerPools } from '../ledger/pools.js';
import { countedRange } from '../ledger/range.js';
import { type Entry, identityOf, lineIdOf, quantityOf, toLine, usageLineOf } from './entries.js';
import { monthOf } from './month.js';
import { scopeOf } from './scope.js';
import { seriesIdOf } from './series.js';
import { entriesInScope, type Sheet } from './sheet.js';
import { closedSheet, sheetOf } from './statements.js';
import { formatUnits, periodAt, Tariff, unitsOf } from './tariff.js';

/** A row, with its quantity in the ledger's integers. */
interface Share {
  /** Its place among the rows. */
  key: string;
  names: Omit<StatementJob, 'quantity' | 'amount'>;
  quantity: number;
}

const NO_JOB = { jobId: '', name: '', owner: '', pool: '', namespace: '' };

export async function listStatementJobs(
  context: Context,
  request: ListStatementJobsRequest,
  { caller }: Call,
): Promise<ListStatementJobsResponse> {
  const month = await monthOf(context, request);
  const scope = await scopeOf(context, caller, request);
  const sheet = await sheetOf(context, month);
  const entries = entriesInScope(sheet, scope);
  const entry = entries.find((one) => lineIdOf(one) === request.line.toLowerCase());
  if (!entry) throw notFound(`line in ${month} with the id`, request.line, entries.map(lineIdOf));
  const { currency } = sheet.terms.site;
  const line = toLine(entry, currency);
  if (!entry.meter) {
    const remark = entry.adjustment
      ? 'no job is behind an adjustment'
      : "no job is behind unheld capacity; it is shared by the accounts' charges for devices";
    return { line, currency, jobs: [{ ...NO_JOB, amount: line.amount, remark }], nextPageToken: '' };
  }

  const shares = await sharesOf(context, caller, sheet, entry);
  const rest = quantityOf(entry) - shares.reduce((sum, { quantity }) => sum + quantity, 0);
  if (rest !== 0) shares.push({ key: '~', names: { ...NO_JOB, remark: remarkOn(rest, sheet, entry) }, quantity: rest });
  const { page, nextPageToken } = pageOf(toRows(shares, entry, currency), request, ({ key }) => key);
  return { line, currency, jobs: page.map(({ job }) => job), nextPageToken };
}

/** What the jobs' records now have for a line of usage, the largest first. */
async function sharesOf(context: Context, caller: Caller, sheet: Sheet, entry: Entry): Promise<Share[]> {
  const { correctsMonth, parts } = entry;
  const meter = entry.meter!;
  const { terms } = correctsMonth ? await closedSheet(context, correctsMonth) : sheet;
  const tariff = new Tariff(terms);
  const target = { month: sheet.terms.month, accountBy: sheet.terms.site.account };
  const late = new Map(sheet.corrected[correctsMonth]?.map((series) => [seriesIdOf(series), series.quantities]));
  const identity = identityOf(entry);

  const [sinceMs, untilMs] = [terms.edgesMs[0]!, terms.edgesMs.at(-1)!];
  const range = { fromMs: (await countedRange(context, { sinceMs, untilMs })).fromMs, toMs: untilMs };
  const pools = (await ledgerPools(context, caller, '')).filter(({ name }) => parts.some(({ pool }) => pool === name));
  const byJob = new Map<string, Omit<Share, 'key'>>();
  for await (const { allocations } of clippedAllocations(context, caller, pools, range, terms.edgesMs)) {
    for (const { record, pieces } of allocations) {
      const { pool, ledger } = record;
      for (const { fromMs, key, sums } of pieces) {
        // A caller may also see their own jobs in other namespaces, which are not in their part of the line.
        if (!seesNamespace(caller, key.namespace)) continue;
        const [series, period] = [{ pool, key, meter }, periodAt(terms, fromMs)];
        const quantity = billableQuantities(sums, terms.site)[meter];
        if (quantity === 0 || (correctsMonth && !late.get(seriesIdOf(series))?.[period])) continue;
        if (identityOf(usageLineOf(series, tariff.rateOf(series, period), tariff, target)) !== identity) continue;
        const { owner, namespace } = key;
        const names = { jobId: ledger.jobId || ledger.id, name: ledger.jobName || ledger.name, owner, pool, namespace };
        const id = JSON.stringify([names, ledger.runtime]);
        const before = byJob.get(id);
        const atMs = Math.min(fromMs, before?.names.atMs ?? Infinity);
        byJob.set(id, { names: { ...names, atMs, remark: '' }, quantity: quantity + (before?.quantity ?? 0) });
      }
      await context.giveWay();
    }
  }
  const shares = [...byJob].map(([id, share]) => ({ ...share, key: latestFirst(share.quantity, id) }));
  return shares.sort((a, b) => compareText(a.key, b.key));
}

function remarkOn(rest: number, { closing }: Sheet, { correctsMonth }: Entry): string {
  if (rest > 0) return "no job's record accounts for this; records expire after --retain-jobs";
  if (correctsMonth) return 'this much of the use above is on another statement';
  return `this much of the use above ${closing ? 'arrived after the close, and is not on this statement' : 'is not on the line yet'}`;
}

/** Running totals are rounded, not rows, so that the rows add up to the line exactly. */
function toRows(shares: Share[], { meter, unitPrice }: Entry, currency: string): { key: string; job: StatementJob }[] {
  const price = parseMoney(unitPrice ?? '0');
  const upTo = (quantity: number): { units: bigint; amount: bigint } => ({
    units: parseMoney(formatUnits(unitsOf(meter!, quantity))),
    amount: roundMoney(costOf(meter!, quantity, price), currency),
  });
  let soFar = 0;
  let before = upTo(0);
  return shares.map(({ key, names, quantity }) => {
    const after = upTo((soFar += quantity));
    const amount = unitPrice && formatMoney(after.amount - before.amount, currency);
    const job = { ...names, quantity: formatUnits(after.units - before.units), amount };
    before = after;
    return { key, job };
  });
}
