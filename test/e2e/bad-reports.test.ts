import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from '@jest/globals';
import { encodeRecord } from '../../agent/delivery/records.js';
import { Sender } from '../../agent/delivery/sender.js';
import { Spool } from '../../agent/delivery/spool.js';
import { connectionSettings } from '../../common/connection.js';
import { silentLogger } from '../../common/log.js';
import { defaultSettings } from '../../common/settings.js';
import { GIB, MIB, MINUTE_MS } from '../../common/units.js';
import { AllocationServiceDefinition } from '../../proto/generated/poolstat/v1/allocations.js';
import { NodeServiceDefinition } from '../../proto/generated/poolstat/v1/nodes.js';
import { Report } from '../../proto/generated/poolstat/v1/report.js';
import { temporaryDir } from '../support/cleanup.js';
import { type Lab, report, startLab } from '../support/lab.js';

const NOW_MS = Date.UTC(2026, 2, 2);
const START_MS = NOW_MS - MINUTE_MS;
let lab: Lab;
beforeAll(async () => void (lab = await startLab(NOW_MS)));

const longLabels = Object.fromEntries(Array.from({ length: 63 }, (_, at) => [`note-${at}`, '汉'.repeat(1000)]));
const labelled = Array.from({ length: 24 }, (_, at) => ({ id: `c${at}`, labels: { ...longLabels, team: 'vision' } }));

/** The `at`th report of ten seconds, in which each allocation uses half a core. */
function reportOf(at: number, allocations: { id: string }[]): Report {
  const sample = { allocations: allocations.map(({ id }) => ({ id, usage: { cpuCores: 0.5 } })) };
  return report(START_MS + at * 10_000, START_MS + (at + 1) * 10_000, { sample, facts: { allocations } });
}

function openSpool(folder: string): Spool {
  const clock = { bootId: 'boot', monotonicMs: () => NOW_MS, wallMs: () => NOW_MS };
  return new Spool({ folder, pool: 'default', maxBytes: GIB, clock, log: silentLogger });
}

/** A spool as the first release wrote it, with no bound on a record. */
function unboundedSpool(payloads: Uint8Array[]): Spool {
  const [folder, epoch] = [temporaryDir(), '0123456789abcdef'];
  mkdirSync(join(folder, `1-${epoch}`));
  const records = payloads.map((payload, at) => encodeRecord(epoch, at + 1, payload));
  writeFileSync(join(folder, `1-${epoch}`, `1-${START_MS}.log`), Buffer.concat(records));
  return openSpool(folder);
}

async function deliver(node: string, reports: Spool) {
  const sender = new Sender({
    ...{ node, reports, intervalMs: 10_000, simulated: false, answerTimeoutMs: 60_000, log: silentLogger },
    aggregators: [lab.aggregator.grpcAddress],
    connection: defaultSettings(connectionSettings),
  });
  await sender.drained().finally(() => sender.stop());
  return stateOf(node);
}

async function stateOf(node: string) {
  const { delivery, problems } = await lab.client.call(NodeServiceDefinition, 'getNode', { node });
  const { allocations } = await lab.client.call(AllocationServiceDefinition, 'listAllocations', { node });
  return { delivery, problems, allocations };
}

const encoded = (one: Report) => Report.encode(one).finish();

test('a report of over 4 MiB gives up its long labels, says so, and keeps every measurement', async () => {
  const folder = temporaryDir();
  const spool = openSpool(folder);
  const { facts } = reportOf(0, labelled);
  for (let at = 0; at < 6; at++) {
    const { fromMs, toMs, sample } = reportOf(at, labelled);
    spool.append(fromMs, toMs, sample, facts);
  }
  expect(spool.bytes).toBeLessThan(MIB);
  expect(readdirSync(folder, { recursive: true }).filter((name) => `${name}`.endsWith('.log'))).toHaveLength(1);

  const state = await deliver('labelled', spool);
  expect(state.delivery).toEqual({ accepted: 6, refused: 0, repeated: 0, dropped: 0 });
  expect(state.allocations.map(({ labels }) => labels)).toEqual(labelled.map(() => ({ team: 'vision' })));
  expect(state.problems).toMatchObject([{ kind: 'labels-left-out' }]);
});

test('such reports are delivered from a spool that the first release wrote', async () => {
  const payloads = [0, 1, 2].map((at) => encoded(reportOf(at, labelled)));
  expect(payloads[0].length).toBeGreaterThan(4 * MIB);
  const { delivery, allocations } = await deliver('upgraded', unboundedSpool(payloads));
  expect(delivery).toEqual({ accepted: 3, refused: 0, repeated: 0, dropped: 0 });
  expect(allocations).toHaveLength(24);
});

test('a record that cannot be made small, or is no report, costs itself alone', async () => {
  const small = [{ id: 'small', owner: 'ada' }];
  const huge = [{ id: 'huge', name: 'x'.repeat(5 * MIB) }];
  const junk = Buffer.from([0xff, 0xff, 0xff]);
  const payloads = [junk, encoded(reportOf(1, huge)), encoded(reportOf(2, small)), encoded(reportOf(3, small)), junk];
  const { delivery, allocations } = await deliver('mixed', unboundedSpool(payloads));
  expect(delivery).toEqual({ accepted: 2, refused: 2, repeated: 0, dropped: 1 });
  expect(allocations).toMatchObject(small);
});

test("one allocation's bad facts cost one report, and no other allocation its name", async () => {
  const good = { id: 'good', owner: 'ada' };
  const reports = [reportOf(0, [good, { id: 'bad', name: 'x'.repeat(2000) }]), reportOf(1, [good])];
  reports[1].facts.allocations = [reports[0].facts.allocations[0]];
  await lab.send('bad-facts', reports);
  expect(await stateOf('bad-facts')).toMatchObject({ delivery: { accepted: 1, refused: 1 }, allocations: [good] });
});
