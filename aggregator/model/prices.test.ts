import { expect, test } from '@jest/globals';
import { addPrice, priceAt } from './prices.js';

const noon = (date: string) => Date.parse(`${date}T12:00:00Z`);
const first = addPrice([], { model: 'h100', perDeviceHour: 2, startDate: '2026-01-01' }, noon('2026-03-01'));

test('a first price may be dated back, and a later one applies from its start', () => {
  const prices = addPrice(first, { model: 'H100', perDeviceHour: 3, startDate: '2026-04-01' }, noon('2026-03-02'));
  const on = (date: string) => priceAt(prices, 'NVIDIA H100', noon(date));
  expect(['2025-12-31', '2026-01-01', '2026-03-31', '2026-04-01'].map(on)).toEqual([undefined, 2, 2, 3]);
  expect(priceAt(prices, 'A100', noon('2026-04-01'))).toBeUndefined();
});

test('a day that has a price keeps it, even against a longer match dated back', () => {
  expect(() =>
    addPrice(first, { model: 'H100', perDeviceHour: 3, startDate: '2026-03-02' }, noon('2026-03-02')),
  ).toThrow(/start the new one on 2026-03-03/);
  const prices = addPrice(first, { model: 'H100 NVL', perDeviceHour: 9, startDate: '2026-01-01' }, noon('2026-03-05'));
  expect(['2026-02-01', '2026-03-05', '2026-03-06'].map((date) => priceAt(prices, 'H100 NVL', noon(date)))).toEqual([
    2, 2, 9,
  ]);
});

test.each([
  [{ perDeviceHour: NaN }, /must be a number/],
  [{ startDate: '2026-02-30' }, /YYYY-MM-DD/],
  [{ model: ' ' }, /1 to 256/],
])('%j is refused', (change, message) => {
  expect(() => addPrice([], { model: 'm', perDeviceHour: 1, startDate: '2026-01-01', ...change }, 0)).toThrow(message);
});
