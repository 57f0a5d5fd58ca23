import { createHash } from 'node:crypto';
import { groupBy } from '../../../common/group-by.js';
import type { Adjustment, StatementLine } from '../../../proto/generated/poolstat/v1/statements.js';
import { minorDigitsOf } from '../../model/billing/currency.js';
import { formatDecimal, formatMoney, parseMoney, sumMoney } from '../../model/billing/money.js';
import type { Rate } from '../../model/billing/price-list.js';
import { costOf, type Resource, UNITS } from '../../model/billing/resources.js';
import type { AccountKind } from '../../model/ledger/site.js';
import type { HeldSeries, Series } from './series.js';
import { formatUnits, type Tariff, unitsOf } from './tariff.js';

/** Where something arose, which decides who may see it. Without a namespace it concerns all of them. */
export interface Origin {
  /** Empty if it concerns all pools. */
  pool: string;
  namespace?: string;
}

/** Usage has a quantity, in the ledger's integers. Other kinds have an amount. */
export type Part = Origin & { quantity?: number; amount?: string };

/** A line with the parts that it is made of, so that a key can be given only its own. */
export interface Entry extends Pick<StatementLine, 'account' | 'resource' | 'unitPrice' | 'correctsMonth'> {
  adjustment?: Adjustment;
  kind: 'usage' | 'unheld' | 'adjustment';
  /** Set for usage. */
  meter?: Resource;
  parts: Part[];
}

/** The statement that entries are made for. */
export interface Target {
  month: string;
  accountBy: AccountKind;
}

export function accountOf({ pool, key }: Pick<Series, 'pool' | 'key'>, accountBy: AccountKind): string {
  if (accountBy === 'pool') return pool;
  if (accountBy === 'group' || accountBy === 'owner' || accountBy === 'namespace' || accountBy === 'queue')
    return key[accountBy];
  return key.labels.find(([name]) => `label:${name}` === accountBy)?.[1] ?? '';
}

export const correctedMonth = (month: string, target: Pick<Target, 'month'>): string =>
  month === target.month ? '' : month;

/** What tells a line from the others of its statement. */
export function identityOf(entry: Omit<Entry, 'parts'>): string {
  const { kind, correctsMonth, account, meter, resource, unitPrice, adjustment } = entry;
  return JSON.stringify([kind, correctsMonth, account, meter, resource, unitPrice, adjustment?.id]);
}

export function lineIdOf(entry: Entry): string {
  return createHash('sha256').update(identityOf(entry)).digest('hex').slice(0, 10);
}

export function unitPriceOf(rate: Rate | undefined, { terms }: Tariff): string | undefined {
  return rate && formatDecimal(rate.amount, minorDigitsOf(terms.site.currency));
}

/** The line that some use at some rate belongs on. */
export function usageLineOf(
  series: Omit<HeldSeries, 'quantities'>,
  rate: Rate | undefined,
  tariff: Tariff,
  target: Target,
): Omit<Entry, 'parts'> {
  const { meter, key } = series;
  return {
    kind: 'usage',
    correctsMonth: correctedMonth(tariff.terms.month, target),
    account: accountOf(series, target.accountBy),
    meter,
    resource: meter === 'device' ? key.model || 'unknown model' : meter,
    unitPrice: unitPriceOf(rate, tariff),
  };
}

export function usageEntries(held: HeldSeries[], tariff: Tariff, target: Target): Entry[] {
  const entries = held.flatMap((series) =>
    [...tariff.byRate(series)].map(([rate, quantity]) => ({
      ...usageLineOf(series, rate, tariff, target),
      parts: [{ pool: series.pool, namespace: series.key.namespace, quantity }],
    })),
  );
  return mergeEntries(entries);
}

export function adjustmentEntry(adjustment: Adjustment, target: Pick<Target, 'month'>): Entry {
  const { month, account, amount, pool } = adjustment;
  return {
    kind: 'adjustment',
    correctsMonth: correctedMonth(month, target),
    account,
    resource: parseMoney(amount) < 0n ? 'credit' : 'charge',
    adjustment,
    parts: [{ pool, amount }],
  };
}

/** One entry for each line. */
export function mergeEntries(entries: Entry[]): Entry[] {
  return [...groupBy(entries, identityOf).values()].map((alike) => ({
    ...alike[0]!,
    parts: alike.flatMap(({ parts }) => parts),
  }));
}

export function quantityOf({ parts }: Entry): number {
  return parts.reduce((sum, { quantity = 0 }) => sum + quantity, 0);
}

/** Before rounding. Undefined if it has no price. */
function costOfEntry(entry: Entry): bigint | undefined {
  const { meter, unitPrice, parts } = entry;
  if (!meter) return sumMoney(parts.map(({ amount }) => parseMoney(amount!)));
  return unitPrice === undefined ? undefined : costOf(meter, quantityOf(entry), parseMoney(unitPrice));
}

/** This is the one place where a statement rounds what it charges for use. */
export function toLine(entry: Entry, currency: string): StatementLine {
  const { kind, account, resource, meter, unitPrice, correctsMonth, adjustment } = entry;
  const cost = costOfEntry(entry);
  return {
    id: lineIdOf(entry),
    kind,
    account,
    resource,
    quantity: meter && formatUnits(unitsOf(meter, quantityOf(entry))),
    unit: meter ? UNITS[meter].name : '',
    unitPrice,
    amount: cost === undefined ? undefined : formatMoney(cost, currency),
    correctsMonth,
    adjustment,
  };
}
