import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { DAY_MS } from '../../../common/units.js';
import { planUsage } from './usage-range.js';

test('the reads cover the rounded range exactly once, with whole days from the daily ledger and nothing trimmed', () => {
  const [fineFromMs, nowMs] = [3 * DAY_MS, 9.5 * DAY_MS];
  fc.assert(
    fc.property(fc.nat(10 * DAY_MS), fc.nat(10 * DAY_MS), fc.boolean(), (a, b, needsFine) => {
      const plan = planUsage({ sinceMs: Math.min(a, b), untilMs: Math.max(a, b) }, nowMs, fineFromMs, needsFine);
      let reachedMs = plan.sinceMs;
      for (const { key, fromMs, toMs } of plan.reads) {
        expect(fromMs).toBe(reachedMs);
        if (key === 'ledger-fine') expect(fromMs).toBeGreaterThanOrEqual(fineFromMs);
        else expect([fromMs % DAY_MS, toMs % DAY_MS || 0, needsFine && toMs > fineFromMs]).toEqual([0, 0, false]);
        reachedMs = toMs;
      }
      expect(reachedMs).toBe(plan.untilMs);
    }),
    { seed: 6, numRuns: 300 },
  );
});
