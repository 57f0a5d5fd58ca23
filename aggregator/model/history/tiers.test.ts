import { expect, test } from '@jest/globals';
import { MINUTE_MS } from '../../../common/units.js';
import { statisticsAt } from '../buckets/statistics.js';
import { advanceTier, observeInTier, pointsOf, type TierState } from './tiers.js';

const STEP_MS = 5 * MINUTE_MS;

test('a point that was opened with fewer counters takes in a new one, and leaves those between unknown', () => {
  const state: TierState = { closed: [] };
  advanceTier(state, STEP_MS, MINUTE_MS);
  observeInTier(state.open, 1, [10, 20], { first: 0, count: 1, stride: 1 }, [0]);
  observeInTier(state.open, 1, [30, 40, 50, -6], { first: 0, count: 1, stride: 1 }, [0, 3]);
  advanceTier(state, STEP_MS, STEP_MS + MINUTE_MS);

  const [{ rows }] = pointsOf(state);
  expect([0, 1, 2, 3].map((id) => statisticsAt(rows[1], id))).toEqual([
    { count: 2, min: 10, max: 30, sum: 40 },
    undefined,
    undefined,
    { count: 1, min: -6, max: -6, sum: -6 },
  ]);
});

test('a later counter that a device does not give takes no room', () => {
  const point = { timeMs: 0, rows: [] };
  observeInTier(point, 0, [10, NaN, 50, NaN], { first: 0, count: 1, stride: 1 }, [0, 1, 3]);
  expect(point.rows).toEqual([[1, 10, 10, 10, 0, 0, 0, 0]]);
});
