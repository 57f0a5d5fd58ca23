import { expect, test } from '@jest/globals';
import { MINUTE_MS } from '../../../common/units.js';
import { GrowthMeter } from './growth-meter.js';

function rateAfter(minutes: number, bytesAt: (minute: number) => number) {
  const meter = new GrowthMeter();
  for (let minute = 0; minute <= minutes; minute += 0.25) meter.note(minute * MINUTE_MS, bytesAt(minute));
  return meter.bytesPerDay();
}

test('the rate is unknown for half an hour', () => {
  expect([29, 30].map((minutes) => rateAfter(minutes, (minute) => 100 * minute))).toEqual([undefined, 144_000]);
});

test.each([5, 60, 119])('one jump, at minute %d, is no trend', (jumpAt) => {
  expect(rateAfter(120, (minute) => 100 * minute + (minute >= jumpAt ? 1e9 : 0))).toBe(144_000);
});

test('growth that has stopped is forgotten', () => {
  expect(rateAfter(1700, (minute) => 100 * Math.min(minute, 1440))).toBe(0);
});
