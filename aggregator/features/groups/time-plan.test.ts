import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { DAY_MS } from '../../../common/units.js';
import { parseCron } from './cron.js';
import { TimePlan } from './time-plan.js';

const at = (time: string) => Date.parse(`${time}Z`);
const shown = (timeMs?: number) => timeMs && new Date(timeMs).toISOString().slice(0, 16);
const planOf = (zone: string, ...rules: [string, string][]) =>
  new TimePlan(
    rules.map(([StartCronExpression, EndCronExpression]) => ({ StartCronExpression, EndCronExpression })),
    zone,
  );
const windowsOf = (plan: TimePlan, since: string, until: string) =>
  plan.windows(at(since), at(until)).map(({ startMs, endMs }) => `${shown(startMs)} ${shown(endMs)}`);

describe('Quartz cron', () => {
  // From noon on Friday, 8 January 2027.
  const CASES = [
    ['0 0 2 * * ?', '2027-01-08T02:00', '2027-01-09T02:00'],
    ['0 0 2 ? * 1', '2027-01-03T02:00', '2027-01-10T02:00'],
    ['0 0 2 ? * mon-fri', '2027-01-08T02:00', '2027-01-11T02:00'],
    ['0 0 2 ? * SAT-MON', '2027-01-04T02:00', '2027-01-09T02:00'],
    ['0 0 2 ? * L', '2027-01-02T02:00', '2027-01-09T02:00'],
    ['0 0 2 ? * 6L', '2026-12-25T02:00', '2027-01-29T02:00'],
    ['0 0 2 ? * WED#3', '2026-12-16T02:00', '2027-01-20T02:00'],
    ['0 0 2 L * ?', '2026-12-31T02:00', '2027-01-31T02:00'],
    ['0 0 2 L-3 * ?', '2026-12-28T02:00', '2027-01-28T02:00'],
    ['0 0 2 LW * ?', '2026-12-31T02:00', '2027-01-29T02:00'],
    ['0 0 2 9W * ?', '2027-01-08T02:00', '2027-02-09T02:00'],
    ['0 0 22-2 * * ?', '2027-01-08T02:00', '2027-01-08T22:00'],
    ['0 5/20 * * * ?', '2027-01-08T11:45', '2027-01-08T12:05'],
    ['0 0 0 1 NOV-FEB ?', '2027-01-01T00:00', '2027-02-01T00:00'],
    ['0 0 0 29 FEB ?', '2024-02-29T00:00', '2028-02-29T00:00'],
    ['0 0 0 1 JUL ? 2026', '2026-07-01T00:00', undefined],
    ['0 0 0 30 2 ?', undefined, undefined],
  ];
  test.each(CASES)('%s', (text, before, after) => {
    const schedule = parseCron(text);
    const nowMs = at('2027-01-08T12:00');
    expect([schedule.atOrBefore(nowMs), schedule.after(nowMs)].map(shown)).toEqual([before, after]);
  });

  test('looking back and looking ahead agree', () => {
    const schedules = CASES.slice(0, -2).map(([text]) => parseCron(text));
    const property = fc.property(fc.constantFrom(...schedules), fc.nat(4 * 366 * 86_400), (schedule, seconds) => {
      const nowMs = at('2026-01-01T00:00') + seconds * 1000;
      const [lastMs, nextMs] = [schedule.atOrBefore(nowMs), schedule.after(nowMs)];
      expect(lastMs).toBeLessThanOrEqual(nowMs);
      expect([schedule.after(lastMs), schedule.atOrBefore(nextMs), schedule.atOrBefore(nextMs - 1000)]).toEqual([
        nextMs,
        nextMs,
        lastMs,
      ]);
    });
    fc.assert(property, { seed: 6, numRuns: 1000 });
  });

  test.each([
    ['0 2 * * *', '6 or 7 fields'],
    ['0 0 2 * * *', 'exactly one'],
    ['0 0 2 ? * ?', 'exactly one'],
    ['0 0 2 ? * 0', 'from 1 (Sunday)'],
    ['0 0 2 ? * 8', 'not a Quartz'],
    ['0 0 24 * * ?', 'not a Quartz'],
    ['0 0/0 2 * * ?', 'not a Quartz'],
    ['0 0 2 ? * XYZ', 'not a Quartz'],
    ['0 0 2:30 * * ?', 'only digits'],
  ])('%s is refused', (text, reason) => expect(() => parseCron(text)).toThrow(reason));
});

describe('a time plan', () => {
  test('opens at its start and closes at its end, over midnight too', () => {
    const plan = planOf('Asia/Shanghai', ['0 0 22 * * ?', '0 0 6 * * ?']);
    const [openMs, closeMs] = [at('2027-01-08T14:00'), at('2027-01-08T22:00')];
    expect([openMs - 1, openMs, closeMs - 1, closeMs, openMs].map((timeMs) => plan.stateAt(timeMs))).toEqual([
      { inWindow: false, nextChangeMs: openMs },
      { inWindow: true, nextChangeMs: closeMs },
      { inWindow: true, nextChangeMs: closeMs },
      { inWindow: false, nextChangeMs: openMs + DAY_MS },
      { inWindow: true, nextChangeMs: closeMs },
    ]);
  });

  test('joins windows that touch or overlap, and sees no change when they cover everything', () => {
    const joined = planOf(
      'UTC',
      ['0 0 2 * * ?', '0 0 4 * * ?'],
      ['0 0 4 * * ?', '0 0 6 * * ?'],
      ['0 0 5 * * ?', '0 0 7 * * ?'],
    );
    expect(windowsOf(joined, '2027-01-08T03:00', '2027-01-09T00:00')).toEqual(['2027-01-08T03:00 2027-01-08T07:00']);
    const always = planOf('UTC', ['0 0 2 * * ?', '0 0 4 * * ?'], ['0 0 4 * * ?', '0 0 2 * * ?']);
    expect(always.stateAt(at('2027-01-08T03:00'))).toEqual({ inWindow: true, nextChangeMs: undefined });
  });

  test('takes a skipped time as the moment of the jump', () => {
    const range = ['2027-03-27T00:00', '2027-03-30T00:00'] as const;
    expect(windowsOf(planOf('Europe/Berlin', ['0 30 2 * * ?', '0 0 5 * * ?']), ...range)).toEqual([
      '2027-03-27T01:30 2027-03-27T04:00',
      '2027-03-28T01:00 2027-03-28T03:00',
      '2027-03-29T00:30 2027-03-29T03:00',
    ]);
    expect(windowsOf(planOf('Europe/Berlin', ['0 0 2 * * ?', '0 0 3 * * ?']), ...range)).toEqual([
      '2027-03-27T01:00 2027-03-27T02:00',
      '2027-03-29T00:00 2027-03-29T01:00',
    ]);
  });

  test('takes a repeated time once, the first time', () => {
    const plan = planOf('America/New_York', ['0 0 0 * * ?', '0 30 1 * * ?']);
    expect(windowsOf(plan, '2027-11-07T00:00', '2027-11-09T00:00')).toEqual([
      '2027-11-07T04:00 2027-11-07T05:30',
      '2027-11-08T05:00 2027-11-08T06:30',
    ]);
    // The clocks show 01:10 for the second time.
    expect(plan.stateAt(at('2027-11-07T06:10')).inWindow).toBe(false);
  });
});
