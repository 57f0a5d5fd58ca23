import { expect, test } from '@jest/globals';
import { DeviceAsk } from '../../../proto/generated/poolstat/v1/schedulers.js';
import { fitOf } from './fit.js';

const STOCKS = [
  ...[4, 3, 1].map((free, at) => ({ node: `g${at}`, vendor: 'nvidia', model: 'NVIDIA A100-SXM4-80GB', free })),
  { node: 'n', vendor: 'ascend', model: '910B3', free: 8 },
];
const gpus = (parts: number, devicesEach: number, more = {}) => ({ parts, devicesEach, vendor: 'nvidia', ...more });

test.each([
  ['', []],
  ['room', [gpus(1, 4)]],
  ['room', [gpus(8, 1)]],
  ['room', [gpus(1, 1), gpus(1, 4), gpus(1, 3)]],
  ['room', [gpus(1, 4, { model: 'a100_sxm4' })]],
  ['room', [gpus(1, 8, { vendor: '' })]],
  ['scattered', [gpus(1, 8)]],
  ['scattered', [gpus(2, 4)]],
  ['scattered', [gpus(4, 1, { separateNodes: true })]],
  ['too-few', [gpus(9, 1)]],
  ['too-few', [gpus(9, 1), gpus(1, 1, { vendor: 'ascend' })]],
  ['unknown', [gpus(1, 1, { model: 'fast' })]],
  ['unknown', [gpus(14, 0, { needsSlices: true })]],
])('%j for %j', (fit, asks) => {
  expect(
    fitOf(
      asks.map((ask) => DeviceAsk.create(ask)),
      STOCKS,
    ).fit,
  ).toBe(fit);
});
