import { describe, expect, test } from '@jest/globals';
import { DAY_MS, HOUR_MS, MINUTE_MS } from '../../common/units.js';
import { LinkJudge, LINKS_STATE } from './judge.js';
import { pcieSpeed } from './pcie.js';
import { countOf } from './reading.js';

const UP = { state: 'up', rateGbps: 400, width: 4 };
const DOWN = { state: 'down', detail: 'DOWN, Polling' };
const errors = (symbols, downs = 0) => ({
  ...UP,
  counts: [...countOf('symbol_error', 'error', `${symbols}`, 16), ...countOf('link_downed', 'down', `${downs}`, 8)],
});

/** Each reading comes a minute after the last. A restart goes through the saved text. */
function watch(deviceId = '', id = 'mlx5_0/1', kind = 'infiniband') {
  const time = { nowMs: 1e12, uptimeMs: DAY_MS };
  const clocks = { nowMs: () => time.nowMs, uptimeMs: () => time.uptimeMs };
  let judge = new LinkJudge(LINKS_STATE.empty(), 'boot-1', clocks, 3);
  const see = (members, more = {}) => {
    time.nowMs += MINUTE_MS;
    const { samples, faults } = judge.judge(
      deviceId,
      members ? [{ id, kind, members: [members].flat(), ...more }] : [],
    );
    return { samples, faults, link: samples[0], kinds: faults.map((fault) => fault.kind) };
  };
  const restart = (bootId = 'boot-1') =>
    (judge = new LinkJudge(LINKS_STATE.revive(JSON.parse(JSON.stringify(judge.state))), bootId, clocks, 3));
  return { time, see, restart, accept: (name) => judge.accept(name), forgetTotals: () => judge.forgetTotals() };
}

describe('a port', () => {
  test('that was never up is unused, and no fault', () => {
    expect(watch().see(DOWN)).toMatchObject({ link: { state: 'unused' }, faults: [] });
  });

  test('that goes down is one fault, through a restart and a silence, until it is up', () => {
    const { see, restart } = watch();
    see(errors(0));
    expect(see(DOWN)).toMatchObject({
      link: { state: 'down', expectedRateGbps: 400 },
      faults: [
        { kind: 'link-down', part: 'mlx5_0/1', severity: 'critical', message: expect.stringContaining('Polling') },
      ],
    });
    restart();
    expect(see(undefined)).toMatchObject({ link: { state: 'unknown' }, kinds: ['link-down'] });
    expect(see(DOWN).kinds).toEqual(['link-down']);
    // Pulling the cable made errors, and the adapter counted the drop.
    expect(see(errors(5000, 1))).toMatchObject({ link: { state: 'up' }, faults: [] });
    expect(see(errors(5000, 1)).faults).toEqual([]);
  });

  test('that died while the agent was stopped is a fault, but not in the first minutes of a boot', () => {
    const { see, restart, time } = watch();
    see(UP);
    restart('boot-2');
    time.uptimeMs = MINUTE_MS;
    expect(see(DOWN)).toMatchObject({ link: { state: 'down' }, faults: [] });
    time.uptimeMs = 6 * MINUTE_MS;
    expect(see(DOWN).kinds).toEqual(['link-down']);
  });

  test('that is slower than it has been is a fault until that is accepted, and then learns anew', () => {
    const { see, restart, accept } = watch();
    const half = { state: 'up', rateGbps: 200, width: 2 };
    expect(see(half).faults).toEqual([]);
    see(UP);
    restart();
    expect(see(half)).toMatchObject({
      link: { state: 'degraded', rateGbps: 200, expectedRateGbps: 400, expectedWidth: 4 },
      faults: [{ kind: 'link-slow', message: expect.stringContaining('200 Gb/s (x2) instead of 400 Gb/s (x4)') }],
    });
    expect([accept('mlx5_1/1'), accept(''), accept('mlx5_0/1')]).toEqual([0, 0, 1]);
    restart();
    expect(see(half)).toMatchObject({ link: { state: 'up' }, faults: [] });
    see(UP);
    expect(see(half).kinds).toEqual(['link-slow']);
  });

  test('that has fewer lanes at the same rate is not slow', () => {
    const { see } = watch();
    see(UP);
    expect(see({ ...UP, width: 2 }).faults).toEqual([]);
  });

  test('that is accepted while down is unused', () => {
    const { see, accept } = watch();
    [UP, DOWN].forEach((one) => see(one));
    expect(accept(undefined)).toBe(1);
    expect(see(DOWN)).toMatchObject({ link: { state: 'unused' }, faults: [] });
  });

  test('flaps at its third return in a day, seen or only counted, until it has been still for an hour', () => {
    const { see, restart, time } = watch();
    see(errors(0, 7));
    expect(see(errors(900, 8)).faults).toMatchObject([{ kind: 'link-down', momentary: true }]);
    see(DOWN);
    expect(see(errors(900, 9)).faults).toEqual([]);
    restart();
    see(errors(900, 9));
    expect(see(errors(900, 10))).toMatchObject({ link: { state: 'degraded' }, kinds: ['link-flapping'] });
    time.nowMs += HOUR_MS;
    expect(see(errors(900, 10)).faults).toEqual([]);
    time.nowMs += DAY_MS;
    expect(see(errors(900, 11)).kinds).toEqual(['link-down']);
  });

  test('has rising errors at ten in ten minutes, whatever it had before, until ten minutes pass', () => {
    const { see, restart, time } = watch();
    expect(see(errors(4000))).toMatchObject({ link: { errors: 4000, recentErrors: 0 }, faults: [] });
    for (let more = 1; more < 10; more++) expect(see(errors(4000 + more)).faults).toEqual([]);
    expect(see(errors(4010))).toMatchObject({
      link: { state: 'degraded', recentErrors: 10 },
      faults: [{ kind: 'link-errors', message: expect.stringContaining('symbol_error +10') }],
    });
    restart();
    expect(see(errors(4010)).kinds).toEqual(['link-errors']);
    time.nowMs += 9 * MINUTE_MS;
    expect(see(errors(4010)).faults).toEqual([]);
  });

  test('takes no reset, and nothing that happened in a pause, for errors', () => {
    const { see, forgetTotals } = watch();
    see(errors(4000, 3));
    expect(see(errors(0)).faults).toEqual([]);
    forgetTotals();
    expect(see(errors(500, 4)).faults).toEqual([]);
  });

  test('takes nothing that gathered while it could not be read for a rise', () => {
    const { see, time } = watch();
    see(errors(0));
    time.nowMs += 5 * HOUR_MS;
    see(undefined);
    expect(see(errors(30))).toMatchObject({ link: { errors: 30, recentErrors: 0 }, faults: [] });
    expect(see(errors(60)).kinds).toEqual(['link-errors']);
  });

  test('that bounces while a boot sets it up does not flap', () => {
    const { see, time } = watch();
    time.uptimeMs = MINUTE_MS;
    see(errors(0));
    expect(see(errors(900, 3)).faults).toEqual([]);
    time.uptimeMs = 6 * MINUTE_MS;
    expect(see(errors(900, 3)).faults).toEqual([]);
    expect(see(errors(900, 4)).kinds).toEqual(['link-down']);
  });

  test('whose counter fills up as errors rise keeps its fault until the counter is reset', () => {
    const { see, time } = watch();
    see(errors(60_000));
    see(errors(65_535));
    time.nowMs += DAY_MS;
    expect(see(errors(65_535))).toMatchObject({
      link: { saturatedCounters: ['symbol_error'], recentErrors: undefined },
      kinds: ['link-errors'],
    });
    expect(see(errors(0))).toMatchObject({ link: { saturatedCounters: [] }, faults: [] });
  });

  test('does not keep a fault until a time that the clock was wrongly set to', () => {
    const { see, time } = watch();
    [errors(0), errors(50)].forEach((one) => see(one));
    time.nowMs -= 365 * DAY_MS;
    expect(see(errors(50)).faults).toEqual([]);
  });
});

describe("a device's NVLinks", () => {
  test('have a sum of errors that does not fall while one of them gives no counts', () => {
    const { see } = watch('GPU-0', 'nvlink', 'nvlink');
    const sums = [errors(7), DOWN, undefined, errors(8)].map(
      (second) => see([{ number: 0, ...errors(2) }, ...(second ? [{ number: 1, ...second }] : [])]).link.errors,
    );
    expect(sums).toEqual([9, 9, 9, 10]);
  });

  const traffic = { receiveBytesPerSecond: 10, transmitBytesPerSecond: 20 };
  const links = (...down) =>
    [0, 1, 2, 3].map((number) =>
      down.includes(number) ? { number, state: 'down' } : { number, state: 'up', rateGbps: 200, traffic },
    );

  test('are one sum, in which a link that was never up is no fault', () => {
    expect(watch('GPU-1', 'nvlink', 'nvlink').see(links(3))).toMatchObject({
      samples: [
        { id: 'nvlink', state: 'up', width: 3, rateGbps: 600, expectedWidth: undefined, transmitBytesPerSecond: 60 },
      ],
      faults: [],
    });
  });

  test('do not lose one that was never up, whose state once could not be read', () => {
    const { see } = watch('GPU-1', 'nvlink', 'nvlink');
    see([...links().slice(0, 3), { number: 3, state: 'unknown', counts: countOf('CRC Errors', 'error', '0') }]);
    expect(see(links(3))).toMatchObject({ samples: [{ state: 'up', width: 3 }], faults: [] });
  });

  test('that are lost are one fault, and are listed beside the sum', () => {
    const { see, accept } = watch('GPU-1', 'nvlink', 'nvlink');
    see(links());
    expect(see(links(1, 2))).toMatchObject({
      samples: [
        { state: 'degraded', width: 2, expectedWidth: 4, rateGbps: 400, expectedRateGbps: 800 },
        { id: 'nvlink/1', partOf: 'nvlink', state: 'down' },
        { id: 'nvlink/2', partOf: 'nvlink', state: 'down' },
      ],
      faults: [{ deviceId: 'GPU-1', kind: 'link-down', message: expect.stringContaining('NVLinks 1, 2 are down') }],
    });
    expect(see([])).toMatchObject({ samples: [{ state: 'down', width: 0 }], kinds: ['link-down'] });
    see(links(1));
    expect(accept('GPU-1/nvlink')).toBe(1);
    expect(see(links(1))).toMatchObject({ samples: [{ state: 'up' }], faults: [] });
  });

  test('have unknown traffic when that of one is unknown', () => {
    const { link } = watch('GPU-1', 'nvlink', 'nvlink').see([...links(), { number: 4, state: 'up' }]);
    expect(link).toMatchObject({ width: 5, receiveBytesPerSecond: undefined, rateGbps: undefined });
  });

  test('that MIG turns off are unknown and no fault', () => {
    const { see } = watch('GPU-1', 'nvlink', 'nvlink');
    see(links());
    expect(see([], { lack: 'turned-off' })).toMatchObject({ samples: [{ state: 'unknown' }], faults: [] });
  });

  test("raise the tool's complaint only when nothing else explains it", () => {
    const { see } = watch('npu-0-0', 'hccs', 'hccs');
    expect(see(links(0, 1, 2, 3), { alarm: 'NOK' }).faults).toEqual([]);
    expect(see(links(), { alarm: 'NOK' })).toMatchObject({ link: { state: 'degraded' }, kinds: ['link-alarm'] });
    expect(see(links(2), { alarm: 'NOK' }).kinds).toEqual(['link-down']);
  });
});

describe('a PCIe link', () => {
  const pcie = (generation, lanes, isLoaded) => ({
    state: 'up',
    ...pcieSpeed(generation, lanes),
    capable: pcieSpeed(5, 16),
    isLoaded,
  });
  const thrice = (see, reading) => [1, 2, 3].map(() => see(reading)).at(-1);

  test('is judged only under a lasting load, and an idle spell does not mend it', () => {
    const { see, restart } = watch('GPU-1', 'pcie', 'pcie');
    see(pcie(5, 16, true));
    expect(thrice(see, pcie(1, 8, false))).toMatchObject({ link: { state: 'up' }, faults: [] });
    expect(see(pcie(1, 8, true)).faults).toEqual([]);
    expect(thrice(see, pcie(5, 8, true)).faults).toMatchObject([{ kind: 'link-slow', severity: 'warning' }]);
    expect(see(pcie(1, 8, false)).kinds).toEqual(['link-slow']);
    restart('boot-2');
    expect(see(pcie(1, 16, false)).faults).toEqual([]);
  });

  test('that was always narrow is only worth a word, and can be accepted', () => {
    const { see, accept } = watch('GPU-1', 'pcie', 'pcie');
    expect(thrice(see, pcie(5, 8, true))).toMatchObject({
      link: { state: 'degraded', width: 8, expectedWidth: 16 },
      faults: [{ kind: 'link-slow', severity: 'info' }],
    });
    expect(accept('GPU-1')).toBe(1);
    expect(thrice(see, pcie(5, 8, true)).faults).toEqual([]);
    expect(thrice(see, pcie(5, 4, true)).faults).toMatchObject([{ severity: 'warning' }]);
  });
});
