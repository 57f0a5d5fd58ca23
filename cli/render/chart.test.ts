import { expect, test } from '@jest/globals';
import { drawBars, resample } from './chart.js';

const axis = { sinceMs: 0, untilMs: 40, stepMs: 10 };
const points = [
  { timeMs: 0, value: 2 },
  { timeMs: 10, value: 4 },
  { timeMs: 30, value: 0 },
];

test('a missing step is a gap, however wide the chart', () => {
  expect(resample(points, axis, 4)).toEqual([2, 4, undefined, 0]);
  expect(resample(points, axis, 8)).toEqual([2, 2, 4, 4, undefined, undefined, 0, 0]);
});

test('a narrow chart takes the mean of what is known', () => {
  expect(resample(points, axis, 2)).toEqual([3, 0]);
});

test('zero has a bar and unknown has none', () => {
  expect(drawBars([0, undefined, 50, 100], 100, 1)).toEqual(['▁ ▄█']);
  expect(drawBars([0, undefined, 75, 100], 100, 2)).toEqual(['  ▄█', '▁ ██']);
  expect(drawBars([0, 0], 0, 1)).toEqual(['▁▁']);
});
