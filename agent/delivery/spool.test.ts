import { mkdirSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { silentLogger } from '../../common/log.js';
import { HOUR_MS } from '../../common/units.js';
import { AllocationFacts, Facts, Report, Sample } from '../../proto/generated/poolstat/v1/report.js';
import { KnownFacts } from '../../proto/known-facts.js';
import { temporaryDir } from '../../test/support/cleanup.js';
import { Spool } from './spool.js';

const TRUE_START_MS = Date.UTC(2026, 0, 1);

/** A host whose allocation is replaced every fifth report, and whose clocks a test moves. */
class Host {
  folder = join(temporaryDir(), 'spool');
  trueMs = TRUE_START_MS;
  bootMs = TRUE_START_MS - 1000;
  skewMs = 0;
  count = 0;
  facts = Facts.create({ host: { hostname: 'h' } });

  open(maxBytes = 2 ** 30, pool = 'p') {
    const clock = {
      monotonicMs: () => this.trueMs - this.bootMs,
      wallMs: () => this.trueMs + this.skewMs,
      bootId: `${this.bootMs}`,
    };
    return new Spool({ folder: this.folder, pool, maxBytes, clock, log: silentLogger });
  }

  sample(spool: Spool, times: number) {
    for (let i = 0; i < times; i++, this.count++) {
      const id = `a${Math.floor(this.count / 5)}`;
      if (this.count % 5 === 0)
        this.facts = { ...this.facts, allocations: [AllocationFacts.create({ id, owner: id })] };
      this.trueMs += 10_000;
      const toMs = this.trueMs - this.bootMs;
      spool.append(toMs - 10_000, toMs, Sample.create({ allocations: [{ id }] }), this.facts);
    }
  }

  segmentFiles() {
    const names = readdirSync(this.folder, { recursive: true }) as string[];
    return names.filter((name) => name.endsWith('.log')).map((name) => join(this.folder, name));
  }
}

/** Reads as an aggregator would, checking that every report's facts are known when it arrives. */
function replay(spool: Spool, epochIndex = 0, afterSequence = 0) {
  const { id } = spool.epochs()[epochIndex];
  const reader = spool.reader(id, afterSequence);
  const facts = new KnownFacts();
  const reports = [];
  for (let run; (run = reader.next(200));) {
    for (const [at, bytes] of run.reports.entries()) {
      const report = Report.decode(bytes);
      facts.apply(report.facts, report.sample);
      const allocation = report.sample.allocations[0].id;
      expect([facts.host?.hostname, facts.allocations.get(allocation)?.owner]).toEqual(['h', allocation]);
      reports.push({ sequence: run.firstSequence + at, toMs: report.toMs + spool.clockOffsetMs(id) });
    }
  }
  return reports;
}

const sequences = (spool: Spool, epochIndex = 0, after = 0) => replay(spool, epochIndex, after).map((r) => r.sequence);
const range = (first: number, last: number) => Array.from({ length: last - first + 1 }, (_, at) => first + at);

test('a replay makes sense from any sequence, across segments and restarts', () => {
  const host = new Host();
  host.sample(host.open(), 400);
  const spool = host.open(2 ** 30, 'other');
  expect(spool.epochs()).toMatchObject([
    { pool: 'p', lastSequence: 400 },
    { pool: 'other', lastSequence: 0 },
  ]);
  for (const after of [0, 3, 359, 360, 399]) expect(sequences(spool, 0, after)).toEqual(range(after + 1, 400));
});

test('one damaged byte costs one report, and no later report its facts', () => {
  const host = new Host();
  host.sample(host.open(), 20);
  const [file] = host.segmentFiles();
  const intact = readFileSync(file);
  fc.assert(
    fc.property(fc.nat(intact.length - 1), (at) => {
      writeFileSync(file, Buffer.from(intact).fill(intact[at] ^ 0x41, at, at + 1));
      expect(sequences(host.open())).toHaveLength(19);
    }),
    { seed: 1, numRuns: 60 },
  );
});

test('a torn tail, a stray file and a lost header cost only the torn report', () => {
  const host = new Host();
  host.sample(host.open(), 10);
  const [file] = host.segmentFiles();
  truncateSync(file, readFileSync(file).length - 3);
  rmSync(join(file, '../epoch'));
  writeFileSync(join(host.folder, 'notes.txt'), 'x');
  expect(sequences(host.open())).toEqual(range(1, 9));
});

test('over its cap it drops the oldest reports, and can still declare a whole epoch lost', () => {
  const host = new Host();
  host.sample(host.open(4000), 10);
  const spool = host.open(4000);
  host.sample(spool, 300);
  expect(spool.bytes).toBeLessThanOrEqual(4000);
  const kept = sequences(spool, 1);
  expect(kept).toEqual(range(kept[0], 300));
  const reopened = host.open(4000);
  expect(reopened.reader(reopened.epochs()[0].id, 4).next(100)).toEqual({ firstSequence: 11, reports: [] });
});

test('old reports go only once they are acknowledged', () => {
  const host = new Host();
  host.sample(host.open(), 3);
  host.trueMs += 100 * HOUR_MS;
  const spool = host.open();
  host.sample(spool, 1);
  expect(sequences(spool)).toEqual([1, 2, 3]);
  spool.acknowledge(spool.epochs()[0].id, 3);
  host.sample(spool, 1);
  expect(spool.epochs()).toMatchObject([{ lastSequence: 2 }]);
});

test('while the disk cannot be written, reports wait in memory', () => {
  const host = new Host();
  const spool = host.open();
  rmSync(host.folder, { recursive: true });
  writeFileSync(host.folder, 'in the way');
  host.sample(spool, 15);
  expect(spool.diskFailure).toMatch(/ENOTDIR/);
  rmSync(host.folder);
  host.sample(spool, 15);
  expect(spool.diskFailure).toBeUndefined();
  expect(sequences(spool)).toEqual(range(1, 30));
});

test('a newer format is refused and left untouched', () => {
  const host = new Host();
  mkdirSync(host.folder);
  writeFileSync(join(host.folder, 'version'), '2\n');
  expect(() => host.open()).toThrow(/has format 2.*upgrade the agent/);
  expect(readFileSync(join(host.folder, 'version'), 'utf8')).toBe('2\n');
});

describe.each([HOUR_MS, -HOUR_MS])('with the clock off by %d ms', (skewMs) => {
  const trueTimes = (count: number) => range(1, count).map((n) => TRUE_START_MS + n * 10_000);
  const allTimes = (spool: Spool) => spool.epochs().flatMap((_, at) => replay(spool, at).map(({ toMs }) => toMs));

  test('reports sampled before the first welcome are shifted, across a restart and a step', () => {
    const host = new Host();
    host.skewMs = skewMs;
    host.sample(host.open(), 2);
    host.skewMs = -skewMs;
    const spool = host.open();
    host.sample(spool, 2);
    spool.anchor(host.trueMs, 0);
    expect(allTimes(spool)).toEqual(trueTimes(4));
    expect(spool.clockSkewMs).toBe(-skewMs);
  });

  test('an unsent run between two reboots stays between its neighbours', () => {
    const host = new Host();
    const first = host.open();
    first.anchor(host.trueMs, 0);
    host.sample(first, 2);
    Object.assign(host, { bootMs: host.trueMs - 1, skewMs });
    host.sample(host.open(), 2);
    Object.assign(host, { bootMs: host.trueMs - 1, skewMs: 0 });
    const spool = host.open();
    host.sample(spool, 2);
    spool.anchor(host.trueMs, 0);
    expect(allTimes(spool)).toEqual(trueTimes(6));
  });
});

test('after a paused VM it opens a new epoch on the right time, but a slow answer moves nothing', () => {
  const host = new Host();
  const spool = host.open();
  spool.anchor(host.trueMs, 0);
  spool.anchor(host.trueMs - 20_000, 21_000);
  host.sample(spool, 1);
  expect(spool.epochs()).toHaveLength(1);
  host.trueMs += HOUR_MS;
  host.bootMs += HOUR_MS;
  spool.anchor(host.trueMs, 0);
  host.sample(spool, 1);
  expect(replay(spool, 1)).toEqual([{ sequence: 1, toMs: host.trueMs }]);
});

test("damage to a segment's start takes its facts, and they are found in its neighbours", () => {
  const host = new Host();
  for (const reports of [4, 4, 4]) host.sample(host.open(), reports);
  // Only the damaged records describe the host and name the allocation of the last.
  const path = host.segmentFiles().sort()[1];
  const bytes = readFileSync(path);
  writeFileSync(path, bytes.fill(0, 0, bytes.lastIndexOf('PSR1')));
  expect(sequences(host.open(), 1)).toEqual([4]);
});

describe("an aggregator's clock that was ahead", () => {
  const YEAR_MS = 365 * 24 * HOUR_MS;
  const firstEndsMs = (spool: Spool) =>
    spool
      .epochs()
      .map(({ id }) => Report.decode(spool.reader(id, 0).next(1).reports[0]).toMs + spool.clockOffsetMs(id));

  test.each(['the same boot', 'a later boot'])('has its reports put back at their true time, in %s', (when) => {
    const host = new Host();
    let spool = host.open();
    for (const errorMs of [0, YEAR_MS]) {
      spool.anchor(host.trueMs + errorMs, 0);
      host.sample(spool, 3);
    }
    if (when === 'a later boot') {
      host.bootMs = host.trueMs;
      spool = host.open();
    }
    spool.anchor(host.trueMs, 0);
    host.sample(spool, 3);
    expect(firstEndsMs(spool)).toEqual([10_000, 40_000, 70_000].map((ms) => TRUE_START_MS + ms));
  });

  test('is not what it was if the later clock turns out to be the wrong one', () => {
    const host = new Host();
    const spool = host.open();
    for (const errorMs of [0, -HOUR_MS, 0]) {
      spool.anchor(host.trueMs + errorMs, 0);
      host.sample(spool, 3);
    }
    expect(firstEndsMs(spool)[0]).toBe(TRUE_START_MS + 10_000);
  });

  test('does not make the spool let go of acknowledged reports', () => {
    const host = new Host();
    const spool = host.open();
    spool.anchor(host.trueMs, 0);
    host.sample(spool, 3);
    spool.acknowledge(spool.epochs()[0].id, 3);
    spool.anchor(host.trueMs + YEAR_MS, 0);
    host.sample(spool, 3);
    expect(replay(spool)).toHaveLength(3);
  });
});
