import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { IngestState } from '../../proto/generated/poolstat/store/v1/store.js';
import { Facts, Report } from '../../proto/generated/poolstat/v1/report.js';
import { encode } from '../../proto/rpc.js';
import { Session } from '../ingest/session.js';
import type { IngestPosition } from '../store/commits.js';
import { compact, type CompactionInput } from './compact.js';
import { LedgerSum } from './ledger/ledger-sums.js';
import { DEFAULT_SITE } from './ledger/site.js';
import { pack } from './packing.js';
import { addInto, Tallies } from './tally.js';

const START_MS = Date.UTC(2026, 0, 1, 23, 50);
const NOW = { nowMs: START_MS + 86_400_000, oldestMs: 0, policies: [], isRepeatingTime: false };
const RULES = { pool: 'p', policies: [], site: DEFAULT_SITE, lateHorizonMs: 0, staysOf: () => [] };
const STAYING = { leaving: false, maintenanceSinceMs: Infinity };
const DEVICES = ['d0', 'd1'];

const maybe = (max: number) => fc.option(fc.double({ min: 0, max, noNaN: true }), { nil: undefined });
const deviceId = fc.constantFrom(...DEVICES);
const moment = fc.record({
  spanMs: fc.integer({ min: 1000, max: 60_000 }),
  allocations: fc.uniqueArray(
    fc.record({
      id: fc.constantFrom('a', 'b', 'c'),
      owner: fc.constantFrom('x', '__proto__'),
      cpuCores: maybe(8),
      devices: fc.array(fc.record({ deviceId, fraction: maybe(1) }), { maxLength: 2 }),
    }),
    { selector: ({ id }) => id },
  ),
  readings: fc.tuple(
    ...DEVICES.map((id) =>
      fc.record({
        id: fc.constant(id),
        utilizationPercent: maybe(100),
        powerWatts: maybe(700),
        processes: fc.array(
          fc.record({ allocationId: fc.constantFrom('', 'a', 'b'), user: fc.constantFrom('u', 'v') }),
          { maxLength: 3 },
        ),
      }),
    ),
  ),
});

function toReports(moments): Uint8Array[] {
  let toMs = START_MS;
  return moments.map(({ spanMs, allocations, readings }) => {
    const sample = {
      devices: readings,
      allocations: allocations.map(({ id, cpuCores }) => ({ id, usage: { cpuCores } })),
    };
    return encode(Report, Report.create({ fromMs: toMs, toMs: (toMs += spanMs), sample, facts: { allocations } }));
  });
}

/** Each step is a fresh session that is sent reports[from, to) under a new epoch, then a compaction from the stored bytes. */
function run(reports: Uint8Array[], steps: [from: number, to: number][]) {
  const position: IngestPosition = {
    cursors: new Map(),
    state: IngestState.create(),
    viewMs: 0,
    holdings: [],
    placements: [],
    slotFloorMs: 0,
  };
  let input: CompactionInput = { node: 'n', throughMs: 0, state: undefined, facts: undefined, reports: [], total: 0 };
  const result = { totals: new Tallies(), finished: [], state: undefined };
  for (const [step, [from, to]] of steps.entries()) {
    const batch = { epoch: `e${step}`, firstSequence: 1, reports: reports.slice(from, to), clockOffsetMs: 0 };
    const { history } = new Session('p', 'n', 's', position).takeBatches([batch], STAYING, NOW);
    position.state = history.state;
    const members = history.reports.map(({ member }) => Buffer.concat(member));
    const compaction = compact({ ...input, reports: members }, RULES, 'all');
    // As a query reads them.
    const brief = compact({ ...input, state: undefined, reports: members }, RULES, 'totals');
    expect([brief.ledger.totals, brief.capacity]).toEqual([compaction.ledger.totals, compaction.capacity]);
    result.totals.addAll(compaction.ledger.totals);
    result.finished.push(...compaction.ledger.finished);
    result.state = compaction.state();
    input = {
      ...input,
      throughMs: compaction.throughMs,
      state: pack(result.state),
      facts: compaction.facts ? encode(Facts, compaction.facts) : input.facts,
    };
  }
  return result;
}

const plain = (value: unknown) =>
  JSON.parse(
    JSON.stringify(value, (_key, member) =>
      member instanceof Uint8Array ? [...member] : member?.type === 'Buffer' ? member.data : member,
    ),
  );

test("the ledger's sums hold, and are the same under any repeats and restarts", () => {
  const cuts = fc.array(fc.tuple(fc.nat(40), fc.nat(10)), { maxLength: 6 });
  fc.assert(
    fc.property(fc.array(moment, { minLength: 1, maxLength: 40, size: 'max' }), cuts, (moments, cutsAndRewinds) => {
      const reports = toReports(moments);
      const undisturbed = run(reports, [[0, reports.length]]);
      let reached = 0;
      const steps = [...cutsAndRewinds.toSorted((a, b) => a[0] - b[0]), [40, 3]].map(
        ([to, rewind]): [number, number] => {
          const from = Math.max(0, reached - rewind);
          reached = to;
          return [from, to];
        },
      );
      const disturbed = run(reports, steps);
      expect(disturbed.totals).toEqual(undisturbed.totals);
      expect(plain([disturbed.finished, disturbed.state])).toEqual(plain([undisturbed.finished, undisturbed.state]));

      const ledgers = [...undisturbed.finished, ...undisturbed.state.running];
      const [ofTotals, ofAllocations] = [[], []];
      for (const tally of undisturbed.totals.byTime.values())
        for (const sums of tally.values()) addInto(ofTotals, sums);
      for (const { sums } of ledgers) addInto(ofAllocations, sums);
      expect(ofTotals).toEqual(ofAllocations);
      expect(ofTotals.every(Number.isSafeInteger)).toBe(true);

      const elapsedMs = moments.reduce((sum, { spanMs }) => sum + spanMs, 0);
      for (const id of DEVICES) {
        const sums = [];
        for (const device of ledgers.flatMap(({ devices }) => devices))
          if (device.id === id) addInto(sums, device.sums);
        const heldMs = sums.slice(LedgerSum.BusyDeviceMs, LedgerSum.UnknownDeviceMs + 1).reduce((a, b) => a + b, 0);
        expect(heldMs).toBeLessThanOrEqual(elapsedMs);
      }
    }),
    { seed: 8, numRuns: 60 },
  );
});
