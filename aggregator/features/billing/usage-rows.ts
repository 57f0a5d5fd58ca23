import { PoolstatError } from '../../../common/errors.js';
import type { UsageJob, UsageRow } from '../../../proto/generated/poolstat/v1/ledger.js';
import { compareText } from '../../core/paging.js';
import type { Range } from '../../core/scope.js';
import { Charges, type Pricer } from '../../model/billing/charges.js';
import { formatMoney, type Money, toNumber } from '../../model/billing/money.js';
import { daySpan, monthSpan } from '../../model/billing/months.js';
import { type Resource, UNITS } from '../../model/billing/resources.js';
import type { Span } from '../../model/ledger/day-parts.js';
import { addInto } from '../../model/tally.js';
import { toLedgerFigures } from '../ledger/totals.js';
import type { Cut, Entry } from './usage-cut.js';

export const MAX_ROWS = 20_000;
/** Release 0.1.0 gave any number of rows by one of these. The ledger's own rows bound them. */
const UNBOUNDED = ['owner', 'group', 'namespace', 'model', 'pool', 'day'];

/** The use of one row. The span is from its first entry to its last. */
interface Sum extends Span {
  values: string[];
  job: UsageJob | undefined;
  sums: number[];
  charges: Charges;
}

function emptySum(values: string[], job?: UsageJob): Sum {
  return { values, job, sums: [], charges: new Charges(), fromMs: Infinity, toMs: -Infinity };
}

/** Adds use up into the rows of a cut, and prices it. */
export class UsageRows {
  private readonly rows = new Map<string, Sum>();
  private readonly maxRows: number;
  private readonly isByJob: boolean;

  constructor(
    private readonly cut: Cut,
    private readonly pricer: Pricer,
    private readonly currency: string,
    private readonly timeZone: string,
  ) {
    this.maxRows = UNBOUNDED.includes(cut.by.join()) ? Infinity : MAX_ROWS;
    this.isByJob = cut.by.includes('job');
  }

  add(entry: Entry): void {
    const { span, pool, key, sums } = entry;
    const row = this.rowOf(entry);
    row.fromMs = Math.min(row.fromMs, span.fromMs);
    row.toMs = Math.max(row.toMs, span.toMs);
    addInto(row.sums, sums);
    this.pricer.charge(pool, key, span.fromMs, sums, row.charges);
  }

  total(): Sum {
    const total = emptySum([]);
    for (const { sums, charges } of this.rows.values()) {
      addInto(total.sums, sums);
      total.charges.addAll(charges);
    }
    return total;
  }

  /** `range` is what was counted, and `total` is what `total()` gave. */
  toMessages(range: Range, total: Sum): { rows: UsageRow[]; total: UsageRow } {
    const rows = [...this.rows.values()].map((row) => this.toMessage(row, this.periodOf(row, range)));
    const { period } = this.cut;
    rows.sort(
      (a, b) =>
        (period ? compareText(a.keys[period]!, b.keys[period]!) : 0) ||
        b.deviceHours!.held - a.deviceHours!.held ||
        b.coreHours - a.coreHours ||
        compareText(a.key, b.key),
    );
    return { rows, total: this.toMessage(total, range) };
  }

  private rowOf(entry: Entry): Sum {
    const values = this.cut.valuesOf(entry);
    const job = this.isByJob ? entry.allocation! : undefined;
    // A scheduler can give an id out again, to someone else's job.
    const parts = job ? [...values, entry.pool, entry.key.namespace, entry.key.owner] : values;
    const id = parts.length === 1 ? parts[0]! : JSON.stringify(parts);
    let row = this.rows.get(id);
    if (row) return row;
    if (this.rows.size >= this.maxRows) {
      throw new PoolstatError(
        'limit',
        `usage by ${this.cut.by.join(', ')} has over ${MAX_ROWS.toLocaleString('en-US')} rows here; shorten the range, ` +
          'filter by pool, group or owner, or go by fewer things (poolstat export --clip streams every allocation)',
      );
    }
    const { namespace, owner } = entry.key;
    row = emptySum(values, job && { name: job.jobName || job.name, pool: entry.pool, namespace, owner });
    this.rows.set(id, row);
    return row;
  }

  /** Where the ledger is too old to be parted at the zone's midnights, a row's period is the time that it does hold. */
  private periodOf(row: Sum, range: Range): Range {
    const { by, period } = this.cut;
    if (!period) return range;
    const name = row.values[by.indexOf(period)]!;
    const calendar = (period === 'month' ? monthSpan : daySpan)(name, this.timeZone);
    const { fromMs, toMs } = row.fromMs < calendar.fromMs || row.toMs > calendar.toMs ? row : calendar;
    return { sinceMs: Math.max(fromMs, range.sinceMs), untilMs: Math.min(toMs, range.untilMs) };
  }

  private toMessage({ values, job, sums, charges }: Sum, { sinceMs, untilMs }: Range): UsageRow {
    const rounded = (amount: Money | undefined): string | undefined =>
      amount === undefined ? undefined : formatMoney(amount, this.currency);
    const billable = (resource: Resource): number => charges.billable[resource] / UNITS[resource].quantityPerUnit;
    const unpriced = (resource: Resource): number =>
      this.pricer.expectsPrice(resource) ? charges.unpriced[resource] / UNITS[resource].quantityPerUnit : 0;
    const [amount, idleAmount] = [charges.amount(), charges.idleAmount()];
    return {
      key: values.join(),
      ...toLedgerFigures(sums),
      cost: amount === undefined ? undefined : toNumber(amount),
      idleCost: idleAmount === undefined ? undefined : toNumber(idleAmount),
      unpricedDeviceHours: unpriced('device'),
      keys: Object.fromEntries(values.map((value, at) => [this.cut.by[at]!, value])),
      ...{ sinceMs, untilMs, job },
      amount: rounded(amount),
      idleAmount: rounded(idleAmount),
      deviceAmount: rounded(charges.amount('device')),
      cpuAmount: rounded(charges.amount('cpu')),
      memoryAmount: rounded(charges.amount('memory')),
      billableCoreHours: billable('cpu'),
      billableMemoryGibHours: billable('memory'),
      unpricedCoreHours: unpriced('cpu'),
      unpricedMemoryGibHours: unpriced('memory'),
    };
  }
}
