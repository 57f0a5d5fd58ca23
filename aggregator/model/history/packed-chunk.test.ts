import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { MINUTE_MS } from '../../../common/units.js';
import { decodeChunk, packChunk } from './packed-chunk.js';
import { advanceTier, decodePoints, observeInTier, type TierState } from './tiers.js';

const START_MS = Date.UTC(2026, 0, 1);

/** The first chunk of some reports, three to a point. Each has a list of values for each entity. */
function chunkOf(reports: number[][][]): Buffer {
  const state: TierState = { closed: [] };
  for (let at = 0; ; at++) {
    const chunk = advanceTier(state, 3 * MINUTE_MS, START_MS + (at + 1) * MINUTE_MS);
    if (chunk) return chunk.bytes;
    reports[at]?.forEach((values, entity) =>
      observeInTier(state.open, entity, values, { first: 0, count: 1, stride: 1 }, [...values.keys()]),
    );
  }
}

test('a packed chunk has the same points, whichever entities and values come and go', () => {
  const value = fc.oneof(fc.integer({ min: -300, max: 300 }), fc.integer({ min: 0, max: 2 ** 47 }), fc.constant(NaN));
  const report = fc.array(fc.array(value, { maxLength: 4 }), { maxLength: 3 });
  fc.assert(
    fc.property(fc.array(report, { maxLength: 36, size: 'max' }), (reports) => {
      const chunk = chunkOf(reports);
      const packed = packChunk(chunk);
      expect(packed).not.toBe(chunk);
      expect(decodeChunk(packed)).toEqual(decodePoints(chunk));
    }),
    { seed: 5, numRuns: 200 },
  );
});

const slowlyRising = Array.from({ length: 36 }, (_, at) => [[50_000 + at, 12_800, 60 + (at % 2)]]);

test('packing makes slowly changing values smaller by over a third', () => {
  const chunk = chunkOf(slowlyRising);
  expect(packChunk(chunk).length).toBeLessThan((2 / 3) * chunk.length);
});

test('an absurd value leaves its chunk unpacked, and so its neighbours exact', () => {
  const chunk = chunkOf([[[2 ** 56]], ...slowlyRising]);
  expect(decodeChunk(packChunk(chunk))).toEqual(decodePoints(chunk));
});

test("the reader of format 1 fails on a packed chunk, and doesn't misread it", () => {
  expect(() => decodePoints(packChunk(chunkOf(slowlyRising)))).toThrow(RangeError);
});
