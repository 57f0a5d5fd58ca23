import { expect, test } from '@jest/globals';
import { DeviceFacts } from '../../proto/generated/poolstat/v1/report.js';
import { fixtureGpu } from '../../test/support/fixture-allocations.js';
import { resolveClaims, shareDevices } from './device-claims.js';

const slices = [
  { id: 'MIG-a', fraction: 0.25, gpuInstanceId: 7, computeInstanceId: 0 },
  { id: 'MIG-b', fraction: 0.5, gpuInstanceId: 2, computeInstanceId: 0 },
];
const npu = (id, more) => DeviceFacts.create({ id, vendor: 'ascend', ...more });
const DEVICES = [
  fixtureGpu(0, { id: 'GPU-0', minorNumber: 2, slices }),
  fixtureGpu(1, { id: 'GPU-1', minorNumber: 0 }),
  npu('first', { index: 0, logicalId: 0, physicalId: 5 }),
  npu('second', { index: 1, logicalId: 1, slices: [{ id: 'vnpu-100' }] }),
];
const reserve = (...claims) => resolveClaims(claims, DEVICES).reservations;

test.each([
  ['GPU-1', 'GPU-1'],
  ['MIG-b', 'GPU-0 MIG-b'],
  ['MIG-GPU-0/7/0', 'GPU-0 MIG-a'],
  ['nvidia:all', 'GPU-0,GPU-1'],
  ['nvidia:0', 'GPU-0'],
  ['nvidia:0:1', 'GPU-0 MIG-b'],
  ['/dev/nvidia0', 'GPU-1'],
  ['nvidia2/gi2', 'GPU-0 MIG-b'],
  ['gres:gpu:1', 'GPU-0 MIG-b'],
  ['gres:gpu:2', 'GPU-1'],
  ['gres:npu:1', 'second'],
  ['Ascend910-5', 'first'],
  ['/dev/davinci1', 'second'],
  ['Ascend310P-2c-100-1', 'second vnpu-100'],
  ['npu-0', ''],
  ['GPU-9', ''],
])('%s is "%s"', (id, held) => {
  const { reservations, unknownIds } = resolveClaims([{ id }], DEVICES);
  expect(reservations.map(({ deviceId, sliceId }) => `${deviceId} ${sliceId}`.trim()).join()).toBe(held);
  expect(unknownIds).toEqual(held ? [] : [id]);
});

test('shares of a card add up, to the whole at most', () => {
  const tenths = (count) => Array(count).fill({ id: 'GPU-1', share: 0.1 });
  expect([2, 10, 12].map((count) => reserve(...tenths(count))[0].fraction)).toEqual([0.2, undefined, undefined]);
  expect(reserve({ id: 'MIG-b', share: 0.5 })).toEqual([{ deviceId: 'GPU-0', sliceId: 'MIG-b', fraction: 0.25 }]);
  expect(reserve({ id: 'MIG-b' }, { id: 'GPU-0' })).toEqual([{ deviceId: 'GPU-0', sliceId: '' }]);
});

test('containers with access to a card share what no scheduler granted', () => {
  const granted = [reserve({ id: 'MIG-b' }, { id: 'GPU-1' })];
  const accessed = [reserve({ id: 'nvidia:all' }), reserve({ id: 'nvidia:all' })];
  shareDevices(granted, accessed, DEVICES);
  expect(granted[0].map(({ fraction }) => fraction)).toEqual([undefined, undefined]);
  expect(accessed).toEqual(Array(2).fill([{ deviceId: 'GPU-0', sliceId: '', fraction: 0.25 }]));
});

test('a guess stays with its reservation', () => {
  expect(reserve({ id: 'GPU-1', guess: 'no gres.conf' }, { id: 'GPU-0' }).map(({ guess }) => guess)).toEqual([
    'no gres.conf',
    undefined,
  ]);
});

test.each([
  [false, 0.8],
  [true, undefined],
])('grants above a whole are cut down, and marked unless they may overlap (%s)', (mayOverlap, overbookedFraction) => {
  const granted = [1, 2].map(() => reserve({ id: 'GPU-1', share: 0.8, mayOverlap }));
  shareDevices(granted, [], DEVICES);
  expect(granted).toEqual(Array(2).fill([{ deviceId: 'GPU-1', sliceId: '', fraction: 0.5, overbookedFraction }]));
});
