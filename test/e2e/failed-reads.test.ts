import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { GIB } from '../../common/units.js';
import { EventServiceDefinition } from '../../proto/generated/poolstat/v1/events.js';
import { JobServiceDefinition } from '../../proto/generated/poolstat/v1/jobs.js';
import { NodeServiceDefinition } from '../../proto/generated/poolstat/v1/nodes.js';
import { fixtureGpu } from '../support/fixture-allocations.js';
import { cgroupPaths, fixtureContainerId, FixtureHost } from '../support/fixture-host.js';
import { startSampler } from '../support/fixture-sampler.js';
import { report as madeUpReport, startLab } from '../support/lab.js';
import { runProgram } from '../support/processes.js';
import { waitFor } from '../support/wait.js';

const EPOCH_MS = Date.UTC(2026, 2, 1);
const [BUSY, IDLE] = [1, 2].map(fixtureContainerId);
const gpu = (index: number) => ({ DeviceRequests: [{ Driver: 'nvidia', DeviceIDs: [`${index}`] }] });

/** Of three GPUs, ana's container works on the first, bo's holds the second, and the third is free. */
async function busyNode() {
  const host = new FixtureHost();
  host.addCgroup(cgroupPaths.docker(BUSY), { memoryBytes: GIB, pids: [70] });
  host.addCgroup(cgroupPaths.docker(IDLE), { memoryBytes: GIB });
  host.nameContainer(BUSY, 'train', { owner: 'ana' }, gpu(0));
  host.nameContainer(IDLE, 'notebook', { owner: 'bo' }, gpu(1));
  const lab = await startLab(EPOCH_MS);
  const devices = [0, 1, 2].map((index) => fixtureGpu(index));
  const startAgent = () => startSampler(host, { devices, pids: [[70]], epochMs: EPOCH_MS, deadlineMs: 1000 });

  async function deliver(report) {
    lab.nowMs = report.toMs;
    await lab.send('n1', [report]);
    const { node } = await lab.client.call(NodeServiceDefinition, 'getNode', { node: 'n1' });
    const { jobs } = await lab.client.call(JobServiceDefinition, 'listJobs', {});
    const { events } = await lab.client.call(EventServiceDefinition, 'listEvents', {});
    const describe = ({ name, owner, state, allocationCount, totals }) =>
      `${name} ${owner} ${state} x${allocationCount} ${Math.round(totals.deviceHours.held * 3600)}s`;
    return { node, jobs: jobs.map(describe).sort(), gaps: events.filter(({ kind }) => kind === 'allocations-unknown') };
  }
  const agent = await startAgent();
  const first = await deliver(await agent.next());
  expect(first.jobs).toEqual(['notebook bo running x1 10s', 'train ana running x1 10s']);
  return { host, agent, startAgent, deliver };
}

/** Each gives the way to undo it. */
function replaceRead(source, read) {
  const original = source.read;
  source.read = read;
  return () => void (source.read = original);
}
const throws = (source) => replaceRead(source, () => Promise.reject(new Error('broken')));
function hangs(source) {
  let giveUp;
  const undo = replaceRead(source, () => new Promise((_, reject) => (giveUp = reject)));
  return () => {
    giveUp(new Error('late'));
    undo();
    return new Promise(setImmediate);
  };
}
function hideTree(host: FixtureHost, leave: (path: string) => unknown = () => undefined) {
  const tree = join(host.sysRoot, 'fs/cgroup');
  renameSync(tree, `${tree}.away`);
  leave(tree);
  return () => {
    rmSync(tree, { force: true, recursive: true });
    renameSync(`${tree}.away`, tree);
  };
}
const TREE_FAILURES = {
  'is gone': (host) => hideTree(host),
  'is unmounted': (host) => hideTree(host, mkdirSync),
  'is no folder': (host) => hideTree(host, (path) => writeFileSync(path, '')),
};

test.each([
  ['the allocation source throws', (_, { allocations }) => throws(allocations)],
  ['the allocation source hangs', (_, { allocations }) => hangs(allocations)],
  ...Object.entries(TREE_FAILURES).map(([how, fail]) => [`the cgroup tree ${how}`, fail]),
])('while %s, jobs go on, their use is unknown and no device is free', async (_, fail) => {
  const { host, agent, deliver } = await busyNode();
  const mend = fail(host, agent.sources);
  await deliver(await agent.next());
  const report = await agent.next();
  const { node, jobs, gaps } = await deliver(report);
  expect(report.sample.problems).toContainEqual(
    expect.objectContaining({ subjects: expect.objectContaining({ allocationIds: [BUSY, IDLE] }) }),
  );
  expect(jobs).toEqual(['notebook bo running x1 30s', 'train ana running x1 30s']);
  expect(node).toMatchObject({ allocationsUnknown: true, devices: { allocated: 2, unavailable: 1, free: 0 } });
  expect([node.allocationsUsed.memoryBytes, node.hostUsed.memoryBytes]).toEqual([undefined, 16 * GIB]);
  expect(gaps).toMatchObject([{ category: 'gap', endMs: undefined }]);

  await mend();
  host.removeCgroup(cgroupPaths.docker(IDLE));
  const after = await deliver(await agent.next());
  expect(after.jobs).toEqual(['notebook bo finished x1 30s', 'train ana running x1 40s']);
  expect([after.node.devices.free, after.gaps[0].endMs]).toEqual([2, EPOCH_MS + 40_000]);
});

test.each(Object.entries(TREE_FAILURES))(
  'an agent that starts while the tree %s ends no job, and bills the work that it sees to its owner',
  async (_, fail) => {
    const { host, startAgent, deliver } = await busyNode();
    const mend = fail(host);
    host.advance(1);
    const agent = await startAgent();
    const { node, jobs } = await deliver(await agent.next());
    expect(jobs).toEqual(['notebook bo running x1 10s', 'train ana running x1 20s']);
    expect(node.devices).toMatchObject({ allocated: 1, unavailable: 2, free: 0 });
    expect([node.reserved.cpuCores, node.allocatedResourceUsage.cpuStats.percent]).toEqual([undefined, undefined]);

    mend();
    // On a busy machine Docker's description can take longer than a sample waits for it.
    const { allocations, devices } = agent.sources;
    await waitFor('the names', async () => (await allocations.read(devices.facts())).facts.every(({ name }) => name));
    expect((await deliver(await agent.next())).jobs).toEqual([
      'notebook bo running x1 20s',
      'train ana running x1 30s',
    ]);
  },
);

test.each([
  ['throws', throws],
  ['hangs', hangs],
])('while the device source %s, devices stay with their holders and are neither busy nor idle', async (_, fail) => {
  const { agent, deliver } = await busyNode();
  fail(agent.sources.devices);
  const { node, jobs } = await deliver(await agent.next());
  expect(jobs).toEqual(['notebook bo running x1 20s', 'train ana running x1 20s']);
  expect(node.devices).toMatchObject({ total: 3, allocated: 2, busy: 0, idle: 0 });
  expect(node.problemCount).toBeGreaterThan(0);
});

test('a host source that hangs costs only its own figures', async () => {
  const { agent, deliver } = await busyNode();
  hangs(agent.sources.host);
  const { node } = await deliver(await agent.next());
  expect([node.hostUsed.memoryBytes, node.devices.free, node.devices.busy]).toEqual([undefined, 1, 1]);
});

test("an agent that restarts while a runtime cannot name a job leaves the job's bill with its owner", async () => {
  const { host, startAgent, deliver } = await busyNode();
  host.write(`var/lib/docker/containers/${BUSY}/config.v2.json`, '{');
  const report = await (await startAgent()).next();
  expect(report.sample.problems).toMatchObject([{ source: 'docker', subjects: { allocationIds: [BUSY] } }]);
  expect((await deliver(report)).jobs).toContain('train ana running x1 20s');
});

test('while the list is incomplete, an allocation that the agent saw end has ended', async () => {
  const lab = await startLab(EPOCH_MS + 30_000);
  const listing = (step: number, ...ids: string[]) => {
    const allocations = ids.map((id) => ({ id, runtime: 'docker' }));
    const parts = { facts: { allocations }, sample: { allocations, allocationsUnknown: true } };
    return madeUpReport(EPOCH_MS + step * 10_000, EPOCH_MS + (step + 1) * 10_000, parts);
  };
  await lab.send('n1', [listing(0, 'a', 'b'), listing(1, 'a')]);
  const { jobs } = await lab.client.call(JobServiceDefinition, 'listJobs', {});
  expect(jobs.map(({ id, state }) => `${id} ${state}`).sort()).toEqual(['a running', 'b finished']);
});

test('a snapshot tells a host with no allocations from one whose allocations are unknown', async () => {
  const host = new FixtureHost();
  const flags = [...host.args, '--nvidia-smi', 'off', '--npu-smi', 'off', '--kernel-log', 'off'];
  const snapshot = async () => (await runProgram('agent', ['snapshot', ...flags])).stdout;
  expect(await snapshot()).toContain('\nNo allocations.\n');
  host.addCgroup(cgroupPaths.docker(BUSY), { pids: [70] });
  hideTree(host);
  expect(await snapshot()).toContain('\nThe allocations are unknown.\n');
});
