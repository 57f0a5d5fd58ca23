import { expect, test } from '@jest/globals';
import { statusAt } from './coverage.js';

test.each([
  [10, 0, 'ready'],
  [600, 0, 'down'],
  [600, 595, 'late'],
  [600, 900, 'late'],
  [600, 300, 'down'],
])('a node silent for %d s, of which the store took no reports for %d s, is %s', (silent, unheard, status) => {
  expect(statusAt({ intervalMs: 10_000 }, 1e6, 1e6 + silent * 1000, unheard * 1000)).toBe(status);
});
