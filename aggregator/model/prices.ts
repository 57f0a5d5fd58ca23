import { invalid, PoolstatError, quote } from '../../common/errors.js';
import { DAY_MS, floorTo } from '../../common/units.js';
import type { Price } from '../../proto/generated/poolstat/v1/ledger.js';

const MAX_PRICES = 10_000;

export interface StoredPrice {
  model: string;
  perDeviceHour: number;
  /** A UTC midnight, so that a day of the ledger has one price at every resolution. */
  startMs: number;
  recordedMs: number;
}

export function matchesModel(model: string, part: string): boolean {
  return model.toLowerCase().includes(part.toLowerCase());
}

export function checkPrice(model: string, perDeviceHour: number): void {
  if (model.trim() === '' || model.length > 256) throw invalid("a price's model must have 1 to 256 characters");
  if (!(perDeviceHour >= 0 && perDeviceHour < 1e12))
    throw invalid(`the price of ${quote(model)} must be a number, 0 or more`);
}

/**
 * The price of a model on a day. Among the prices known when the day began, the longest match applies, then the latest
 * start. A price recorded afterwards applies only if there was none, so a bill never changes once it has a price.
 */
export function priceAt(prices: readonly StoredPrice[], model: string, timeMs: number): number | undefined {
  const dayMs = floorTo(timeMs, DAY_MS);
  const candidates = prices.filter((price) => price.startMs <= dayMs && matchesModel(model, price.model));
  const [known] = candidates
    .filter(({ recordedMs }) => recordedMs <= dayMs)
    .sort((a, b) => b.model.length - a.model.length || b.startMs - a.startMs);
  return (known ?? candidates.sort((a, b) => a.recordedMs - b.recordedMs)[0])?.perDeviceHour;
}

export function addPrice(
  prices: StoredPrice[],
  { model, perDeviceHour, startDate }: Price,
  nowMs: number,
): StoredPrice[] {
  checkPrice(model, perDeviceHour);
  const startMs = Date.parse(`${startDate}T00:00:00Z`);
  if (Number.isNaN(startMs) || toDate(startMs) !== startDate) {
    throw invalid(`start_date must be a date as YYYY-MM-DD, not ${quote(startDate)}`);
  }
  const ofModel = prices.filter((price) => price.model.toLowerCase() === model.toLowerCase());
  if (ofModel.some((price) => price.startMs === startMs && price.perDeviceHour === perDeviceHour)) return prices;
  if (startMs <= nowMs && ofModel.some((price) => price.startMs <= startMs)) {
    throw new PoolstatError(
      'precondition',
      `${quote(model)} already has a price on ${startDate}, and past bills never change; start the new one on ${toDate(nowMs + DAY_MS)} or later`,
    );
  }
  if (prices.length >= MAX_PRICES) throw new PoolstatError('limit', `at most ${MAX_PRICES} prices can be stored`);
  const replaced = ofModel.find((price) => price.startMs === startMs);
  return [...prices.filter((price) => price !== replaced), { model, perDeviceHour, startMs, recordedMs: nowMs }];
}

export function toDate(timeMs: number): string {
  return new Date(timeMs).toISOString().slice(0, 10);
}
