import { decimalOf } from '../model/billing/money.js';
import { isPlainDevicePrice, type Price, toDate } from '../model/billing/price.js';
import { PriceList } from '../model/billing/price-list.js';
import { realStartMs } from '../model/billing/release-prices.js';
import type { BillingSite } from '../model/ledger/site.js';
import type { BillingSiteStore } from './billing-site.js';
import { Records } from './records.js';
import type { RedisClient } from './redis.js';
import { Transaction } from './transaction.js';

/** Devices' prices for the whole site. Release 0.1.0 reads and writes this record too. */
const SITE_WIDE = 'list';
/** All that the release would misread, such as the price of memory or a price for one group. */
const OTHERS = 'others';

/** The guard that fails when a price or a setting has changed, or a month has closed, since the terms were read. */
const TERMS_CHANGED = 'billing-terms';

/** The release's four fields, then those that it carries along unread. */
interface SiteWidePrice {
  model: string;
  perDeviceHour: number;
  startMs: number;
  recordedMs: number;
  unitPrice?: string;
  startDate?: string;
  startsInBillingZone?: boolean;
}

/** All that turns the ledger into money. */
export interface Terms {
  site: BillingSite;
  prices: Price[];
}

/** The terms as they stood at one moment. */
export interface BillingTerms extends Terms {
  /** Makes a transaction on global keys fail with TERMS_CHANGED unless these are still the terms. */
  guard(transaction: Transaction): void;
  /** Guards likewise, and fixes the month's prices, the currency and the zone. `month` is YYYY-MM. */
  closeMonth(transaction: Transaction, month: string): void;
}

export class PriceStore {
  private readonly records: Records<SiteWidePrice[] | Price[]>;

  constructor(
    private readonly redis: RedisClient,
    private readonly sites: BillingSiteStore,
  ) {
    this.records = new Records(redis, 'prices');
  }

  /** The prices as they are now, for a cost that is only shown. */
  async priceList(): Promise<PriceList> {
    const { prices, site } = await this.terms();
    return new PriceList(prices, site.timeZone);
  }

  async terms(): Promise<BillingTerms> {
    const [stored, settings] = await Promise.all([this.records.snapshot(), this.sites.snapshot()]);
    const { site } = settings;
    const guard = (transaction: Transaction): void => {
      stored.guard(transaction, TERMS_CHANGED);
      settings.guard(transaction, TERMS_CHANGED);
    };
    return {
      site,
      prices: [
        ...fromSiteWide((stored.records.get(SITE_WIDE) ?? []) as SiteWidePrice[]),
        ...((stored.records.get(OTHERS) ?? []) as Price[]),
      ],
      guard,
      closeMonth: (transaction, month) => {
        guard(transaction);
        const closedMonths = [...new Set([...site.closedMonths, month])].sort();
        this.sites.put(transaction, { ...site, hasChosenZone: true, closedMonths });
      },
    };
  }

  /** Replaces the prices and settings. False, with nothing written, if they are no longer those of `terms`. */
  async replace(terms: BillingTerms, { prices, site }: Terms): Promise<boolean> {
    const transaction = new Transaction();
    terms.guard(transaction);
    this.records.put(transaction, SITE_WIDE, prices.filter(isPlainDevicePrice).map(toSiteWide));
    this.records.put(
      transaction,
      OTHERS,
      prices.filter((price) => !isPlainDevicePrice(price)),
    );
    if (site !== terms.site) this.sites.put(transaction, site);
    return (await transaction.run(this.redis, 'proceed')).length === 0;
  }
}

function fromSiteWide(stored: SiteWidePrice[]): Price[] {
  const dated = stored.map((entry) => ({
    ...entry,
    release: { startMs: entry.startMs, recordedMs: entry.recordedMs },
  }));
  const ofRelease = dated.filter(({ startsInBillingZone }) => !startsInBillingZone);
  return dated.map((entry) => ({
    resource: 'device',
    model: entry.model,
    pool: '',
    group: '',
    queue: '',
    unitPrice: entry.unitPrice ?? decimalOf(entry.perDeviceHour),
    // Once written, the real start stays, whatever becomes of the prices that delayed it.
    startDate: entry.startDate ?? toDate(realStartMs(entry, ofRelease) ?? entry.startMs),
    ...(entry.startsInBillingZone ? {} : { release: entry.release }),
  }));
}

function toSiteWide({ model, unitPrice, startDate, release }: Price): SiteWidePrice {
  const dates = release ?? { startMs: Date.parse(startDate), recordedMs: 0, startsInBillingZone: true };
  return { model, perDeviceHour: Number(unitPrice), ...dates, unitPrice, startDate };
}
