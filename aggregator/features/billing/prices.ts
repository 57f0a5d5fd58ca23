import { invalid } from '../../../common/errors.js';
import type {
  ListPricesResponse,
  Price,
  SetPriceRequest,
  SetPriceResponse,
} from '../../../proto/generated/poolstat/v1/ledger.js';
import type { Context } from '../../core/context.js';
import { compareText } from '../../core/paging.js';
import { authorizeAllPools } from '../../core/permissions.js';
import type { Call } from '../../core/service.js';
import { addPrice, type StoredPrice, toDate } from '../../model/prices.js';

function toPrices(stored: StoredPrice[]): Price[] {
  return stored
    .toSorted((a, b) => compareText(a.model, b.model) || a.startMs - b.startMs)
    .map(({ model, perDeviceHour, startMs }) => ({ model, perDeviceHour, startDate: toDate(startMs) }));
}

export async function listPrices({ store }: Context): Promise<ListPricesResponse> {
  return { prices: toPrices(await store.prices.list()) };
}

export async function setPrice(
  { store, now }: Context,
  { price }: SetPriceRequest,
  { caller }: Call,
): Promise<SetPriceResponse> {
  authorizeAllPools(caller);
  if (!price) throw invalid('give a price');
  const prices = await store.prices.update((current) => addPrice(current, price, now()));
  const message = `${price.model} costs ${price.perDeviceHour} a device-hour from ${price.startDate}`;
  await store.events.record(
    { category: 'admin', kind: 'price-set', severity: 'info', message, actor: caller.id },
    now(),
  );
  return { prices: toPrices(prices) };
}
