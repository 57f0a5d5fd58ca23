import { midnightsBetween, namedZone } from '../../../common/formats/time-zone.js';
import { formatDecimal, multiply, parseMoney } from '../../model/billing/money.js';
import { monthSpan } from '../../model/billing/months.js';
import { type Price, startMsOf } from '../../model/billing/price.js';
import { PriceList, type Rate } from '../../model/billing/price-list.js';
import { type Resource, UNITS } from '../../model/billing/resources.js';
import type { BillingSite } from '../../model/ledger/site.js';
import { isHeld, type Series } from './series.js';

const QUANTITY_DECIMALS = 6;

/** All that turns one month's ledger into money. A closed month keeps its own, for its corrections. */
export interface Terms {
  month: string;
  site: BillingSite;
  prices: Price[];
  /** The start of each period, and then the month's end. */
  edgesMs: number[];
}

export function termsFor(month: string, site: BillingSite, all: Price[]): Terms {
  const { fromMs: sinceMs, toMs: untilMs } = monthSpan(month, site.timeZone);
  const list = new PriceList(all, site.timeZone);
  const cutsMs = [
    ...midnightsBetween(sinceMs, untilMs, namedZone(site.timeZone)),
    ...list.changesBetween(sinceMs, untilMs),
  ];
  const prices = all.filter((price) => startMsOf(price, site.timeZone) < untilMs);
  return { month, site, prices, edgesMs: [sinceMs, ...[...new Set(cutsMs)].sort((a, b) => a - b), untilMs] };
}

/** The period that a time of the month lies in. */
export function periodAt({ edgesMs }: Terms, timeMs: number): number {
  return Math.max(
    0,
    edgesMs.findLastIndex((edgeMs, at) => edgeMs <= timeMs && at < edgesMs.length - 1),
  );
}

/** A month's terms, ready to price its use. */
export class Tariff {
  private readonly list: PriceList;

  constructor(readonly terms: Terms) {
    this.list = new PriceList(terms.prices, terms.site.timeZone);
  }

  /** Devices always count. A site with no price at all for CPU, or for memory, gives it away. */
  charges(resource: Resource): boolean {
    return resource === 'device' || this.list.charges(resource);
  }

  rateOf(series: Omit<Series, 'quantities'>, period: number): Rate | undefined {
    const { model, group, queue } = series.key;
    const resource = series.meter === 'cpu' || series.meter === 'memory' ? series.meter : 'device';
    return this.list.rateAt(resource, { model, pool: series.pool, group, queue }, this.terms.edgesMs[period]!);
  }

  /** A series' whole quantity at each of its rates. Undefined is no price. */
  byRate(series: Series): Map<Rate | undefined, number> {
    const sums = new Map<Rate | undefined, number>();
    if (isHeld(series) && !this.charges(series.meter)) return sums;
    series.quantities.forEach((quantity, period) => {
      if (quantity === 0) return;
      const rate = this.rateOf(series, period);
      sums.set(rate, (sums.get(rate) ?? 0) + quantity);
    });
    return sums;
  }
}

/** The ledger's integers as a number of the resource's units. It is as exact as money, and prints the same way. */
export function unitsOf(resource: Resource, quantity: number): bigint {
  return multiply(parseMoney('1'), quantity, UNITS[resource].quantityPerUnit);
}

export function formatUnits(units: bigint): string {
  return formatDecimal(units, 0, QUANTITY_DECIMALS);
}

export function formatDeviceHours(deviceMs: number): string {
  return formatUnits(unitsOf('device', deviceMs));
}
