import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { DAY_MS, HOUR_MS, MINUTE_MS } from '../../common/units.js';
import { Clock, DOUBT_MS, PATIENCE_MS } from './clock.js';

const START_MS = Date.UTC(2026, 0, 1);

function startHost() {
  const host = {
    trueMs: START_MS,
    errorMs: 0,
    bootId: 'first',
    monotonicMs: () => host.trueMs - START_MS,
    wallMs: () => host.trueMs + host.errorMs,
  };
  const clock = new Clock(host);
  /** What the clock's task does, with a store that has `ahead` after the host's time. */
  const pass = (ms: number, ahead?) => {
    clock.nowMs();
    host.trueMs += ms;
    const proposal = clock.review();
    if (proposal) clock.follow(proposal, ahead);
  };
  return { host, clock, pass };
}

test('a small step is followed at once, and a jump is not even for one reading', () => {
  const { host, clock } = startHost();
  host.errorMs = 3000;
  expect([clock.nowMs(), clock.isInDoubt()]).toEqual([START_MS + 3000, false]);
  host.errorMs = DAY_MS;
  expect([clock.nowMs(), clock.isInDoubt()]).toEqual([START_MS, true]);
  host.errorMs = 0;
  expect([clock.nowMs(), clock.concern()]).toEqual([START_MS, undefined]);
});

test.each([
  ['nobody has an opinion', [], DAY_MS],
  ['most agents contradict it', [0, 0, DAY_MS], 0],
  ['most agents jumped too', [0, DAY_MS, DAY_MS], DAY_MS],
  ['the agents agree with neither time', [HOUR_MS, HOUR_MS], DAY_MS],
])('a lasting jump, when %s', (_name, agentErrorsMs, expectedErrorMs) => {
  const { host, clock, pass } = startHost();
  host.errorMs = DAY_MS;
  agentErrorsMs.forEach((errorMs, at) => clock.hearWallClock(`node-${at}`, host.trueMs + errorMs));
  pass(DOUBT_MS);
  expect([clock.nowMs() - host.trueMs, clock.isInDoubt()]).toEqual([expectedErrorMs, false]);
});

test.each([
  [DAY_MS, DAY_MS],
  [-HOUR_MS, 0],
])('when the agents are split over a jump of %d ms, the clock ends %d ms off', (errorMs, expectedErrorMs) => {
  const { host, clock, pass } = startHost();
  host.errorMs = errorMs;
  clock.hearWallClock('on-this-host', host.wallMs());
  clock.hearWallClock('another', host.trueMs);
  pass(DOUBT_MS);
  expect(clock.nowMs() - host.trueMs).toBe(expectedErrorMs);
});

test('going back into counted time waits, and is never done by more than a day', () => {
  for (const [backMs, followed] of [
    [HOUR_MS, true],
    [2 * DAY_MS, false],
  ] as const) {
    const { host, clock, pass } = startHost();
    host.errorMs = -backMs;
    pass(PATIENCE_MS - 1, { untilMs: START_MS, misdated: false });
    expect(clock.nowMs()).toBe(host.trueMs);
    pass(1, { untilMs: START_MS, misdated: false });
    expect(clock.nowMs()).toBe(followed ? host.wallMs() : host.trueMs);
    expect(clock.concern()).toBeDefined();
  }
});

test('one agent cannot move a clock that another has confirmed, or to before the last stored time', () => {
  const { host, clock } = startHost();
  const record = { ...clock.toRecord(), bootId: 'earlier' };
  host.trueMs += HOUR_MS;
  const next = new Clock(host);
  next.resume(record, undefined);
  next.hearKeptTime(START_MS - DAY_MS, START_MS - DAY_MS);
  next.hearKeptTime(host.trueMs, host.trueMs);
  next.hearKeptTime(START_MS + DAY_MS, START_MS + DAY_MS);
  expect([next.nowMs(), next.isDisputed()]).toEqual([host.trueMs, false]);
});

test('whatever jumps it follows, nothing that it dated expires before its time', () => {
  const step = fc.record({
    errorMs: fc.oneof(
      fc.constant(0),
      fc.integer({ min: -400, max: 400 }).map((days) => days * DAY_MS),
    ),
    lastsMs: fc.integer({ min: 1000, max: 3 * HOUR_MS }),
  });
  const property = fc.property(fc.array(step, { maxLength: 12 }), (steps) => {
    const { host, clock, pass } = startHost();
    for (const { errorMs, lastsMs } of steps) {
      host.errorMs = errorMs;
      pass(lastsMs, host.wallMs() < START_MS ? { untilMs: START_MS, misdated: false } : undefined);
      expect(clock.agoMs(host.trueMs - START_MS + MINUTE_MS)).toBeLessThan(START_MS);
    }
  });
  fc.assert(property, { seed: 1 });
});
