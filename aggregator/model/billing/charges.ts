import { LedgerSum } from '../ledger/ledger-sums.js';
import type { BillingSite } from '../ledger/site.js';
import { type Money, sumMoney } from './money.js';
import type { Price } from './price.js';
import { PriceList, type Rate, type Use } from './price-list.js';
import { billableQuantities, costOf, type Resource, RESOURCES, UNITS } from './resources.js';

type Rates = Record<Resource, Rate | undefined>;
/** The part of a ledger row's key that prices depend on. */
type PricedKey = Omit<Use, 'pool'>;

interface RatedSum {
  /** Undefined for use that has no price. */
  rate: Rate | undefined;
  quantity: number;
  idleMs: number;
}

function addRated(sums: RatedSum[], rate: Rate | undefined, quantity: number, idleMs: number): void {
  let at = sums.length - 1;
  while (at >= 0 && sums[at]!.rate !== rate) at--;
  if (at < 0) return void sums.push({ rate, quantity, idleMs });
  sums[at]!.quantity += quantity;
  sums[at]!.idleMs += idleMs;
}

/** What some use is charged for. Integers are added up for each rate, and become money only when that is asked for. */
export class Charges {
  /** Apart for each resource, because a row's use has few rates of each and adding to these is the inner loop. */
  private readonly byRate: Record<Resource, RatedSum[]> = { device: [], cpu: [], memory: [] };

  get billable(): Record<Resource, number> {
    return this.quantities(() => true);
  }

  /** The part of `billable` that has no price. */
  get unpriced(): Record<Resource, number> {
    return this.quantities(({ rate }) => !rate);
  }

  add(rates: Rates, quantities: Record<Resource, number>, idleMs: number): void {
    addRated(this.byRate.device, rates.device, quantities.device, idleMs);
    addRated(this.byRate.cpu, rates.cpu, quantities.cpu, 0);
    addRated(this.byRate.memory, rates.memory, quantities.memory, 0);
  }

  addAll({ byRate }: Charges): void {
    for (const resource of RESOURCES) {
      for (const { rate, quantity, idleMs } of byRate[resource])
        addRated(this.byRate[resource], rate, quantity, idleMs);
    }
  }

  /** Of one resource, or of all. Undefined when none of it has a price. */
  amount(resource?: Resource): Money | undefined {
    return this.sum(resource, 'quantity');
  }

  idleAmount(): Money | undefined {
    return this.sum('device', 'idleMs');
  }

  private sum(resource: Resource | undefined, part: 'quantity' | 'idleMs'): Money | undefined {
    const all = (resource ? [resource] : RESOURCES).flatMap((one) => this.byRate[one]);
    const costs = all.flatMap(({ rate, [part]: amount }) => (rate ? [costOf(rate.resource, amount, rate.amount)] : []));
    return costs.length === 0 ? undefined : sumMoney(costs);
  }

  private quantities(takes: (sum: RatedSum) => boolean): Record<Resource, number> {
    const of = (resource: Resource): number =>
      this.byRate[resource].filter(takes).reduce((total, { quantity }) => total + quantity, 0);
    return { device: of('device'), cpu: of('cpu'), memory: of('memory') };
  }
}

/** Prices the ledger's rows for one answer. */
export class Pricer {
  readonly list: PriceList;
  private readonly trial: PriceList;
  private readonly changesMs: number[];
  /** A reader gives the same key again and again, mostly with the same pool and prices. */
  private readonly lastRates = new WeakMap<PricedKey, { pool: string; fromMs: number; toMs: number; rates: Rates }>();

  /** `trial` prices outrank the stored ones, whatever their scope. */
  constructor(
    private readonly terms: { prices: readonly Price[]; site: BillingSite },
    trial: readonly Price[] = [],
  ) {
    this.list = new PriceList(terms.prices, terms.site.timeZone);
    this.trial = new PriceList(trial, 'UTC');
    this.changesMs = this.list.changesBetween(-Infinity, Infinity);
  }

  /** Adds a row to each of `into`. No price may change during the row's span, which begins at `timeMs`. */
  charge(pool: string, key: PricedKey, timeMs: number, sums: readonly number[], ...into: Charges[]): void {
    const rates = this.ratesAt(pool, key, timeMs);
    const quantities = billableQuantities(sums, this.terms.site);
    for (const charges of into) charges.add(rates, quantities, sums[LedgerSum.IdleDeviceMs] ?? 0);
  }

  /** Whether use of a resource that has no price is a gap in the bill. Use of a device always is. */
  expectsPrice(resource: Resource): boolean {
    return resource === 'device' || this.list.charges(resource) || this.trial.charges(resource);
  }

  unpricedNotes({ unpriced }: Charges): string[] {
    return RESOURCES.filter((resource) => unpriced[resource] > 0 && this.expectsPrice(resource)).map((resource) => {
      const hours = unpriced[resource] / UNITS[resource].quantityPerUnit;
      return `${hours < 0.01 ? 'under 0.01' : hours.toFixed(2)} ${UNITS[resource].name}s have no price and add no cost`;
    });
  }

  private ratesAt(pool: string, key: PricedKey, timeMs: number): Rates {
    const last = this.lastRates.get(key);
    if (last?.pool === pool && last.fromMs <= timeMs && timeMs < last.toMs) return last.rates;
    const use = { pool, model: key.model, group: key.group, queue: key.queue };
    const rateOf = (resource: Resource): Rate | undefined =>
      this.trial.rateAt(resource, use, timeMs) ?? this.list.rateAt(resource, use, timeMs);
    const rates = { device: rateOf('device'), cpu: rateOf('cpu'), memory: rateOf('memory') };
    const at = this.changesMs.findLastIndex((changeMs) => changeMs <= timeMs);
    this.lastRates.set(key, {
      pool,
      fromMs: this.changesMs[at] ?? -Infinity,
      toMs: this.changesMs[at + 1] ?? Infinity,
      rates,
    });
    return rates;
  }
}
