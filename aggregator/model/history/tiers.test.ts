import { expect, test } from '@jest/globals';
import { MINUTE_MS } from '../../../common/units.js';
import { statisticsAt } from '../buckets/statistics.js';
import { advanceTier, observeInTier, pointsOf, type TierState } from './tiers.js';

const STEP_MS = 5 * MINUTE_MS;

test('a point that was opened with fewer counters takes in a new one, and leaves those between unknown', () => {
  const state: TierState = { closed: [] };
  advanceTier(state, STEP_MS, MINUTE_MS);
  observeInTier(state.open, 1, Float64Array.of(10, 20), 0, 1, [0]);
  observeInTier(state.open, 1, Float64Array.of(30, 40, 50, -6), 0, 1, [0, 3]);
  advanceTier(state, STEP_MS, STEP_MS + MINUTE_MS);

  const [{ rows }] = pointsOf(state);
  expect([0, 1, 2, 3].map((id) => statisticsAt(rows[1], id))).toEqual([
    { count: 2, min: 10, max: 30, sum: 40 },
    undefined,
    undefined,
    { count: 1, min: -6, max: -6, sum: -6 },
  ]);
});
