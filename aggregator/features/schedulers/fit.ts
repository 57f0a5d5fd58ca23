import type { DeviceAsk, ExplainedJob } from '../../../proto/generated/poolstat/v1/schedulers.js';
import { sumOf } from './latency.js';
import { asCount } from './limits.js';

/** A node's whole devices of one model. One that is divided into MIG instances or vNPUs is not among them. */
export interface Stock {
  node: string;
  vendor: string;
  model: string;
  free: number;
}

export type Fit = Pick<ExplainedJob, 'devices' | 'fit' | 'freeDevices' | 'mostFreeOnANode'>;

/** Slurm spells "A100-SXM4" as "a100_sxm4". */
const plain = (model: string): string => model.toLowerCase().replace(/[^a-z0-9]/g, '');
const ofModel = (stock: Stock, { model }: DeviceAsk): boolean => !model || plain(stock.model).includes(plain(model));
const suits = (stock: Stock, ask: DeviceAsk): boolean =>
  (ask.vendor === '' || ask.vendor === stock.vendor) && ofModel(stock, ask);
const devicesOf = (asks: DeviceAsk[]): number => sumOf(asks.map(({ parts, devicesEach }) => parts * devicesEach));
const freeOf = (stocks: Stock[]): number => sumOf(stocks.map(({ free }) => free));

/** Exact when all parts are equal. Unequal ones go largest first, each on the fullest node that takes it. */
function canPlace(asks: DeviceAsk[], stocks: Stock[]): boolean {
  const left = stocks.filter(({ free }) => free > 0).map((stock) => ({ ...stock }));
  return asks
    .toSorted((a, b) => b.devicesEach - a.devicesEach)
    .every((ask) => {
      let { parts } = ask;
      const used = new Set<string>();
      for (const stock of left.filter((one) => suits(one, ask)).sort((a, b) => a.free - b.free)) {
        const most = ask.separateNodes ? Number(!used.has(stock.node)) : Infinity;
        const placed = Math.min(parts, most, Math.floor(stock.free / ask.devicesEach));
        if (placed > 0) used.add(stock.node);
        stock.free -= placed * ask.devicesEach;
        parts -= placed;
      }
      return parts === 0;
    });
}

/** Whether a pool's free devices could take a job, were it the only one waiting. */
export function fitOf(allAsks: DeviceAsk[], stocks: Stock[]): Fit {
  const asks = allAsks.filter((ask) => devicesOf([ask]) > 0);
  const devices = asCount(devicesOf(asks));
  const unjudged = { devices, freeDevices: undefined, mostFreeOnANode: undefined };
  // We know which devices are free, but not how much of the others.
  if (allAsks.some(({ needsSlices }) => needsSlices)) return { ...unjudged, fit: 'unknown' };
  if (devices === 0) return { ...unjudged, fit: '' };
  // A model that no device has may be a site's own name for one.
  if (asks.some((ask) => !stocks.some((stock) => ofModel(stock, ask)))) return { ...unjudged, fit: 'unknown' };

  const suitable = stocks.filter((stock) => asks.some((ask) => suits(stock, ask)));
  const lacks = (ask: DeviceAsk): boolean =>
    freeOf(suitable.filter((stock) => suits(stock, ask))) <
    devicesOf(asks.filter(({ vendor, model }) => vendor === ask.vendor && model === ask.model));
  const freeDevices = freeOf(suitable);
  return {
    devices,
    fit: freeDevices < devices || asks.some(lacks) ? 'too-few' : canPlace(asks, suitable) ? 'room' : 'scattered',
    freeDevices,
    mostFreeOnANode: suitable.reduce((most, { free }) => Math.max(most, free), 0),
  };
}
