import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { emptyStatistics, mergeStatistics, observe, statisticsAt } from './statistics.js';

function rowOf(values: number[]): number[] {
  const row = emptyStatistics(2);
  for (const value of values) observe(row, 1, 1, value, value, value);
  return row;
}

test('a value that was never observed has no statistics, and a 0 that was observed has', () => {
  expect([statisticsAt(undefined, 0), statisticsAt(rowOf([0]), 0), statisticsAt(rowOf([0]), 2)]).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
  expect(statisticsAt(rowOf([0]), 1)).toEqual({ count: 1, min: 0, max: 0, sum: 0 });
});

test("an empty row's zeros are taken for no minimum or maximum", () => {
  expect(statisticsAt(rowOf([7, 3, 5]), 1)).toEqual({ count: 3, min: 3, max: 7, sum: 15 });
  expect(statisticsAt(rowOf([-7, -3]), 1)).toEqual({ count: 2, min: -7, max: -3, sum: -10 });
});

test('merged rows are the row of all their observations', () => {
  fc.assert(
    fc.property(fc.array(fc.array(fc.integer()), { minLength: 1 }), (parts) => {
      const merged = [];
      for (const part of parts) mergeStatistics(merged, rowOf(part));
      expect(merged).toEqual(rowOf(parts.flat()));
    }),
    { seed: 3 },
  );
});

test('a row that was stored with fewer values merges with a longer one', () => {
  const older = [1, 4, 4, 4];
  mergeStatistics(older, rowOf([9]));
  expect([statisticsAt(older, 0).sum, statisticsAt(older, 1).sum]).toEqual([4, 9]);
});
