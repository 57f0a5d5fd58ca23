import { expect, test } from '@jest/globals';
import { HOUR_MS, MINUTE_MS } from '../../common/units.js';
import { IngestState } from '../../proto/generated/poolstat/store/v1/store.js';
import { Report } from '../../proto/generated/poolstat/v1/report.js';
import { unpackStoredReport } from '../model/stored-report.js';
import { Session } from './session.js';

const NOW_MS = Date.UTC(2026, 0, 1);
const START_MS = NOW_MS - 10 * MINUTE_MS;
const RULES = { nowMs: NOW_MS, oldestMs: NOW_MS - HOUR_MS, policies: [], isRepeatingTime: false };
const STAYING = { leaving: false, maintenanceSinceMs: Infinity };
const LOST = { deviceId: 'gpu', kind: 'device-lost', severity: 'critical' };

function open(state = {}, slotFloorMs = 0) {
  const position = {
    cursors: new Map(),
    state: IngestState.create(state),
    holdings: [],
    placements: [],
    viewMs: 0,
    slotFloorMs,
  };
  return new Session('pool', 'node', 'stream', position);
}

function report(fromSeconds: number, toSeconds: number, sample = {}, facts = undefined) {
  const [fromMs, toMs] = [fromSeconds, toSeconds].map((seconds) => START_MS + seconds * 1000);
  return Report.encode(Report.create({ fromMs, toMs, sample, facts })).finish();
}

function take(session: Session, firstSequence: number, reports: Uint8Array[], situation = STAYING) {
  return session.takeBatches([{ epoch: 'e', firstSequence, reports, clockOffsetMs: 0 }], situation, RULES);
}

const spansOf = ({ reports }) =>
  reports
    .map(({ member }) => unpackStoredReport(Buffer.concat(member)))
    .map(({ fromMs, toMs }) => [fromMs, toMs].map(secondsOf));
const secondsOf = (timeMs: number) => (timeMs - START_MS) / 1000;

test('no time counts twice: a repeat is dropped, and an overlap is cut', () => {
  const { history } = take(open(), 1, [report(0, 10), report(0, 10), report(5, 20)]);
  expect(spansOf(history)).toEqual([
    [0, 10],
    [10, 20],
  ]);
  expect(history.state.delivery).toEqual({ accepted: 2, repeated: 1, refused: 0, dropped: 0 });
  expect(history.cursors.get('e')).toEqual({ sequence: 3, movedMs: NOW_MS, firstMs: START_MS + 10_000 });
});

test('a gap says whether reports were lost or never sampled', () => {
  const session = open();
  take(session, 1, [report(0, 10)]);
  const gapsOf = ({ history }) => history.events.map(({ kind, startMs, endMs }) => [kind, endMs - startMs]);
  expect(gapsOf(take(session, 2, [report(30, 40)]))).toEqual([['not-sampled', 20_000]]);
  expect(gapsOf(take(session, 5, [report(60, 70)]))).toEqual([['reports-lost', 20_000]]);
});

test.each([
  ['from the future', report(700, 710), /ahead of the aggregator's clock/],
  ['from before the late horizon', report(-4000, -3990), /older than the late horizon/],
  ['with no span', report(10, 10), /its span must be/],
  ['with an impossible value', report(0, 10, { host: { cpuUsedCores: -1 } }), /cpuUsedCores is -1/],
  ['that is not one', Uint8Array.of(0xff), /cannot be decoded/],
])('a report %s is refused alone, with its reason', (_name, bad, reason) => {
  const { history, refusals } = take(open(), 1, [bad, report(20, 30)]);
  expect(refusals).toEqual([expect.stringMatching(reason)]);
  expect(spansOf(history)).toEqual([[20, 30]]);
});

test('facts that came in a refused report are stored with the next', () => {
  const sample = { allocations: [{ id: 'a' }] };
  const refused = report(0, 0, sample, { allocations: [{ id: 'a', owner: 'ada' }] });
  const { history } = take(open(), 1, [refused, report(0, 10, sample), report(10, 20, sample)]);
  const owners = history.reports.map(
    ({ member }) => unpackStoredReport(Buffer.concat(member)).facts?.allocations[0].owner,
  );
  expect(owners).toEqual(['ada', undefined]);
});

test('a fault lasts while its device cannot be read, and ends when it is well or the node leaves', () => {
  const device = (health: string) => ({ devices: [{ id: 'gpu', health }] });
  const endsOf = ({ history }) => history.events.map(({ endMs }) => endMs && secondsOf(endMs));
  const session = open();
  const failing = { ...device('failed'), faults: [LOST] };
  expect(endsOf(take(session, 1, [report(0, 10, failing), report(10, 20, device('unknown'))]))).toEqual([undefined]);
  expect(endsOf(take(session, 3, [report(20, 30, device('ok'))]))).toEqual([30]);
  expect(endsOf(take(session, 4, [report(30, 40, failing)], { ...STAYING, leaving: true }))).toEqual([undefined, 40]);
});

test("the view's facts are written when they change, and not otherwise", () => {
  const session = open();
  const facts = { host: { hostname: 'h' } };
  const written = [facts, undefined, facts].map((changes, at) => {
    take(session, at + 1, [report(10 * at, 10 * at + 10, {}, changes)]);
    return session.takeView(undefined, RULES).facts !== undefined;
  });
  expect(written).toEqual([true, false, true]);
});

test('reports wait while the store has the node, or its floor, in the future', () => {
  for (const session of [open({ lastToMs: NOW_MS + HOUR_MS }), open({}, NOW_MS + HOUR_MS)]) {
    expect(() => session.refuseUntilRepaired(RULES)).toThrow(/repairing/);
  }
  expect(() => open({ lastToMs: NOW_MS }).refuseUntilRepaired(RULES)).not.toThrow();
});
