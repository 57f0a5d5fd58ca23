import { expect, test } from '@jest/globals';
import { formatBytes, formatDuration, parseBytes, parseDurationMs } from './units.js';

test.each([
  ['10', 10_000],
  ['10s', 10_000],
  ['1h 30m', 5_400_000],
  ['2 Days', 172_800_000],
  ['0.5s', 500],
])('%s is %d ms', (text, ms) => expect(parseDurationMs(text)).toBe(ms));

test.each(['', '-1s', '10x', '1h30', '1 0s', '1,5s', '3 months'])('%j is no duration', (text) => {
  expect(() => parseDurationMs(text)).toThrow(/is not a duration/);
});

test('sizes are binary in every spelling', () => {
  expect(['1g', '1 GB', '1GiB', '1024mb'].map(parseBytes)).toEqual(Array(4).fill(2 ** 30));
});

test('sizes and durations print briefly', () => {
  expect([0, 1_992_294, 34_603_008].map((bytes) => formatBytes(bytes))).toEqual(['0 B', '1.9 MiB', '33 MiB']);
  expect([0, 45_000, 3_600_000, 273_600_000].map((ms) => formatDuration(ms))).toEqual(['0s', '45s', '1h', '3d4h']);
});
