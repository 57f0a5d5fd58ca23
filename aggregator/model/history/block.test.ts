import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { BLOCK_REPORTS, decodeBlock, emptyBlock, encodeBlock, valuesOf } from './block.js';
import { advanceTier, decodePoints, observeInTier, pointsOf, type TierState } from './tiers.js';

const value = fc.oneof(fc.constant(NaN), fc.constant(7), fc.integer({ min: -300, max: 2 ** 46 }));

test('a block comes back exactly, unknown values included', () => {
  const entity = fc.tuple(
    fc.oneof(fc.nat(20), fc.string({ unit: 'grapheme' })),
    fc.array(value, { minLength: 1, maxLength: 64 }),
  );
  fc.assert(
    fc.property(
      fc.array(fc.tuple(fc.nat(1e9), fc.nat(300_000)), { minLength: 1, maxLength: BLOCK_REPORTS }),
      fc.array(entity),
      (gaps, entities) => {
        const block = emptyBlock();
        let toMs = 1.8e12;
        for (const [gapMs, spanMs] of gaps) block.spans.push({ fromMs: toMs + gapMs, toMs: (toMs += gapMs + spanMs) });
        for (const [name, numbers] of entities) {
          const values = valuesOf(block, name, 2);
          for (let at = 0; at < 2 * BLOCK_REPORTS; at++)
            if (at % BLOCK_REPORTS < gaps.length) values[at] = numbers[at % numbers.length];
        }
        expect(decodeBlock(encodeBlock(block))).toEqual(block);
      },
    ),
    { seed: 3 },
  );
});

test("a tier's points have the count, minimum, maximum and sum of their reports", () => {
  fc.assert(
    fc.property(fc.array(value, { minLength: 1, maxLength: 90, size: 'max' }), (values) => {
      const state: TierState = { closed: [] };
      const points = values.flatMap((one, at) => {
        const chunk = advanceTier(state, 180_000, (at + 1) * 60_000);
        observeInTier(state.open, 0, [one], { first: 0, count: 1, stride: 1 }, [0]);
        return chunk ? decodePoints(chunk.bytes) : [];
      });
      const expected = Array.from({ length: Math.ceil(values.length / 3) }, (_, at) => {
        const known = values.slice(3 * at, 3 * at + 3).filter((one) => !Number.isNaN(one));
        const row =
          known.length > 0
            ? [known.length, Math.min(...known), Math.max(...known), known.reduce((a, b) => a + b)]
            : [0, 0, 0, 0];
        return { timeMs: at * 180_000, rows: [row] };
      });
      expect([...points, ...pointsOf(state)]).toEqual(expected);
    }),
    { seed: 4 },
  );
});
