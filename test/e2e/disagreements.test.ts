import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { resolveClaims, shareDevices } from '../../agent/allocations/device-claims.js';
import { NO_PATIENCE, SelfChecks } from '../../agent/self-checks/self-checks.js';
import { LedgerSum } from '../../aggregator/model/ledger/ledger-sums.js';
import { LedgerWriter } from '../../aggregator/model/ledger/ledger-writer.js';
import { DEFAULT_POLICY } from '../../aggregator/model/policy.js';
import { attributeReport } from '../../aggregator/model/totals/attribution.js';
import { GIB } from '../../common/units.js';
import { Facts, Sample } from '../../proto/generated/poolstat/v1/report.js';
import { KnownFacts } from '../../proto/known-facts.js';
import { fixtureGpu } from '../support/fixture-allocations.js';

// Random grants and processes, through the agent's resolving and checks and the aggregator's billing.

const CARDS = ['x', 'y', 'z'];
const JOBS = ['a', 'b', 'c'];
const DEVICES = CARDS.map((id, index) => fixtureGpu(index, { id }));
const sometimes = <T>(value: T) => fc.constantFrom(undefined, undefined, undefined, value);

const claim = fc.record({
  id: fc.constantFrom(...CARDS, ...CARDS, 'no-such-card'),
  share: fc.constantFrom(1, 1, 0.25, 0.5, 0.75),
  guess: sometimes('a file is missing'),
  mayOverlap: sometimes(true),
});
const process = fc.record({
  allocationId: fc.constantFrom(...JOBS, ''),
  // A daemon's name changes nothing for a process of this size.
  name: fc.constantFrom('python', 'nv-hostengine', 'nvidia-cuda-mps'),
  utilizationPercent: fc.constantFrom(undefined, 0, 40),
});
const host = fc.record({
  grants: fc.tuple(...JOBS.map(() => fc.uniqueArray(claim, { maxLength: 2, selector: ({ id }) => id }))),
  cards: fc.tuple(
    ...CARDS.map(() =>
      fc.record({ utilizationPercent: fc.constantFrom(0, 90), processes: fc.array(process, { maxLength: 3 }) }),
    ),
  ),
});

function run({ grants, cards }) {
  const resolved = grants.map((claims) => resolveClaims(claims, DEVICES));
  shareDevices(
    resolved.map(({ reservations }) => reservations),
    [],
    DEVICES,
  );
  const allocations = JOBS.map((id, at) => ({
    ...{ id, runtime: 'kubernetes', owner: id, reserved: { cpuCores: 1 } },
    ...{ devices: resolved[at].reservations, unmatchedDeviceId: resolved[at].unknownIds[0] },
  }));
  const devices = CARDS.map((id, at) => ({
    ...{ id, processesKnown: true, utilizationPercent: cards[at].utilizationPercent },
    processes: cards[at].processes.map((one, pid) => ({
      ...one,
      pid,
      user: one.allocationId || 'lab',
      memoryBytes: 8 * GIB,
    })),
  }));
  const [sample, facts] = [Sample.create({ allocations, devices }), Facts.create({ allocations, devices: DEVICES })];
  const bill = () => attributeReport('n', sample, new KnownFacts(facts), 0, DEFAULT_POLICY);
  // An older agent checks nothing.
  const unchecked = bill();
  sample.problems = new SelfChecks(NO_PATIENCE).check({ sample, facts }, 0);
  const ledger = new LedgerWriter('n', []);
  ledger.add(bill(), 0, 10_000);
  return { problems: sample.problems, unchecked, ledgers: ledger.running };
}

test('every disagreement is resolved or reported, and what is reported is estimated in the ledger', () => {
  const seen = new Set<string>();
  fc.assert(
    fc.property(host, ({ grants, cards }) => {
      const { problems, unchecked, ledgers } = run({ grants, cards });
      const expected = new Set<string>();
      const reported = (kind: string, job: string | undefined, card?: string) => {
        expected.add(kind);
        seen.add(kind);
        const { allocationIds, deviceIds } = problems.find((problem) => problem.kind === kind).subjects;
        if (card) expect(deviceIds).toContain(card);
        if (!job) return;
        expect(allocationIds).toContain(job);
        expect(ledgers.find(({ id }) => id === job).sums[LedgerSum.EstimatedAllocationMs]).toBe(10_000);
      };
      JOBS.forEach((job, at) => grants[at].some(({ id }) => id === 'no-such-card') && reported('unknown-device', job));

      CARDS.forEach((card, at) => {
        const onCard = JOBS.flatMap((job, of) =>
          grants[of].filter(({ id }) => id === card).map((one) => ({ job, ...one })),
        );
        const total = (some) => some.reduce((sum, { share }) => sum + share, 0);
        const users = cards[at].processes.map(({ allocationId }) => allocationId);
        const { holdings } = unchecked.devices[at];
        if (total(onCard.filter(({ mayOverlap }) => !mayOverlap)) > 1) reported('overbooked-device', undefined, card);
        for (const { job, guess } of onCard) if (guess && !users.includes(job)) reported('guessed-device', job, card);
        for (const user of users.filter((one) => !onCard.some(({ job }) => job === one))) {
          if (user || total(onCard) >= 1) reported('ungranted-use', user, card);
          else if (!holdings.find(({ holder }) => holder.facts.owner === 'lab').fraction)
            reported('ungranted-use', '', card);
        }

        expect(holdings.reduce((sum, { fraction }) => sum + fraction, 0)).toBeLessThanOrEqual(1 + 1e-9);
        const worksForNothing = holdings.some(({ activity, fraction }) => activity === 'busy' && fraction < 1e-9);
        const paysForIdleness = holdings.some(({ activity, fraction }) => activity === 'idle' && fraction > 1e-9);
        expect(worksForNothing && paysForIdleness).toBe(false);
      });
      expect(problems.map(({ kind }) => kind).sort()).toEqual([...expected].sort());
      if (expected.size === 0) seen.add('nothing');
      if (expected.size === 0) expect(ledgers.filter(({ sums }) => sums[LedgerSum.EstimatedAllocationMs])).toEqual([]);
    }),
    { seed: 16, numRuns: 400 },
  );
  expect([...seen].sort()).toEqual([
    'guessed-device',
    'nothing',
    'overbooked-device',
    'ungranted-use',
    'unknown-device',
  ]);
});
