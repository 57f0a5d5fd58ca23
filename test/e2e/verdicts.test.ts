// What the CLI and the dashboard both show is decided by the aggregator.
import { beforeAll, describe, expect, test } from '@jest/globals';
import { DAY_MS, GIB, HOUR_MS } from '../../common/units.js';
import { DeviceServiceDefinition } from '../../proto/generated/poolstat/v1/devices.js';
import { GroupServiceDefinition } from '../../proto/generated/poolstat/v1/groups.js';
import { LedgerServiceDefinition } from '../../proto/generated/poolstat/v1/ledger.js';
import { NodeServiceDefinition } from '../../proto/generated/poolstat/v1/nodes.js';
import { PoolServiceDefinition } from '../../proto/generated/poolstat/v1/pools.js';
import { SchedulerServiceDefinition } from '../../proto/generated/poolstat/v1/schedulers.js';
import { type Lab, report, startLab } from '../support/lab.js';
import { runProgram } from '../support/processes.js';

const host = (cpuUsedCores: number, usedGib: number) => ({
  cpuTotalCores: 10,
  cpuUsedCores,
  memoryTotalBytes: 100 * GIB,
  memoryAvailableBytes: (100 - usedGib) * GIB,
});
const running = (id: string, cpuCores: number, gib: number) => ({
  id,
  usage: { cpuCores, memoryUsageBytes: gib * GIB },
});

let lab: Lab;
const cli = (...args: string[]) => runProgram('cli', [...args, '--address', lab.grpc]);

beforeAll(async () => {
  lab = await startLab(Date.UTC(2026, 2, 1));
  const send = (node: string, sample: object, pool = 'a', toMs = lab.nowMs) =>
    lab.send(node, [report(toMs - 10_000, toMs, { sample })], { pool });
  await send('full', { host: host(1, 95), allocations: [running('small', 0.5, 10), running('large', 0.25, 80)] });
  await send('filling', { host: host(2, 85), allocations: [running('only', 1.5, 5)] });
  await send('busy', { host: host(10, 10) });
  await send('silent', { host: host(10, 99) }, 'b', lab.nowMs - 600_000);
});

describe('RankNodes', () => {
  const rank = (request: object) => lab.client.call(NodeServiceDefinition, 'rankNodes', request);
  const names = async (request: object) => (await rank(request)).nodes.map(({ node }) => node.name);

  test('puts the fullest first, and the unknown last in either direction', async () => {
    expect(await names({})).toEqual(['full', 'filling', 'busy', 'silent']);
    expect(await names({ reverse: true })).toEqual(['busy', 'filling', 'full', 'silent']);
    expect(await names({ sort: 'cpu', offset: 1, limit: 2 })).toEqual(['filling', 'full']);
    expect(await rank({ pool: 'a', offset: 9 })).toMatchObject({ nodes: [], nodeCount: 3 });
    await expect(rank({ sort: 'heat' })).rejects.toThrow(/sort must be one of/);
  });

  test('says what uses most on each node, by the measure of the sort', async () => {
    expect((await rank({})).nodes).toMatchObject([
      {
        memoryPercent: 95,
        filling: ['memory'],
        largestUser: { allocationId: 'large', used: { memoryBytes: 80 * GIB } },
      },
      { memoryPercent: 85, filling: ['memory'], largestUser: { allocationId: '', used: { memoryBytes: 80 * GIB } } },
      { cpuPercent: 100, filling: ['cpu'] },
      { memoryPercent: undefined, largestUser: undefined },
    ]);
    const [full] = (await rank({ sort: 'cpu', offset: 2 })).nodes;
    expect(full).toMatchObject({
      allocations: [{ id: 'small' }, { id: 'large' }],
      largestUser: { used: { cpuCores: 0.5 } },
    });
  });
});

test('a node that runs out of memory is in trouble, and one with a busy CPU is not', async () => {
  const { nodes } = await lab.client.call(NodeServiceDefinition, 'listNodes', {});
  expect(nodes.map(({ name, nearlyFull, inTrouble }) => [name, nearlyFull, inTrouble])).toEqual([
    ['busy', ['cpu'], false],
    ['filling', [], false],
    ['full', ['memory'], true],
    ['silent', [], true],
  ]);
});

test('the list of pools has the coverage of them all', async () => {
  const { coverage } = await lab.client.call(PoolServiceDefinition, 'listPools', {});
  expect(coverage).toMatchObject({ nodesReporting: 3, nodesExpected: 4 });
});

test("a queue's backlog is summed over the schedulers, and work that cannot be listed is noted", async () => {
  const record = (scheduler: string, queuedJobs: number) => {
    const queues = [
      { name: 'gpu', backlog: { queuedJobs, runningJobs: 2 } },
      { name: 'cpu', backlog: { queuedJobs: 50, runningJobs: 0 } },
    ];
    return { scheduler, timeMs: lab.nowMs, intervalMs: 60_000, backlog: { queuedJobs: 50 + queuedJobs }, queues };
  };
  const call = (method, request: object) =>
    lab.client.call(SchedulerServiceDefinition, method, { pool: 'a', ...request });
  await call('pushSchedulerRecords', { records: [record('one', 1), record('two', 3)] });
  expect(await call('getSchedulerSummary', { queue: 'gpu' })).toMatchObject({
    ...{ queuedJobs: 4, totalJobs: 8, queuingPercent: 50 },
    queues: [{ name: 'gpu' }, { name: 'gpu' }],
  });
  expect((await call('listWaitingJobs', {})).notes).toEqual([expect.stringMatching(/^Work is waiting/)]);
  expect((await call('listWaitingJobs', { owner: 'nobody' })).notes).toEqual([]);
});

describe('a group', () => {
  const call = (method, request: object) => lab.client.call(GroupServiceDefinition, method, request);
  const document = `
- { GroupName: capped, GroupType: Job, MaxComputeResource: 64ACU }
- GroupName: daytime
  GroupType: Job
  MinGpuQuantity: 1
  MaxGpuQuantity: 8
  GpuElasticPlan:
    Enabled: true
    Rules: [{ StartCronExpression: '0 0 8 * * ?', EndCronExpression: '0 0 20 * * ?' }]
`;
  beforeAll(async () => {
    for (const pool of ['a', 'b']) await call('applyGroups', { pool, document });
  });

  test('is ok only within a budget that it has, and that can be checked', async () => {
    const states = async (pool: string) =>
      Object.fromEntries((await call('listGroups', { pool })).groups.map(({ name, state }) => [name, state]));
    expect(await states('a')).toEqual({ capped: 'ok', daytime: 'ok', user_default: 'no-budget' });
    expect(await states('b')).toEqual({ capped: 'unknown', daytime: 'unknown', user_default: 'no-budget' });
    expect((await cli('groups', '--pool', 'a')).stdout).toMatch(/^user_default .* no budget$/m);
  });

  test('has a budget of devices at every time of a range', async () => {
    const budgets = async (name: string) => {
      const { deviceBudgets } = await call('getGroup', {
        pool: 'a',
        name,
        sinceMs: lab.nowMs,
        untilMs: lab.nowMs + DAY_MS,
      });
      return deviceBudgets.map(({ endMs, devices }) => [(endMs - lab.nowMs) / HOUR_MS, devices]);
    };
    expect(await budgets('daytime')).toEqual([
      [8, 1],
      [20, 8],
      [24, 1],
    ]);
    expect(await budgets('capped')).toEqual([[24, undefined]]);
  });
});

test("an export has its coverage and each allocation's time, even when it is empty", async () => {
  const exported = async (pool: string) => JSON.parse((await cli('export', '--pool', pool, '--format', 'json')).stdout);
  expect(await exported('a')).toMatchObject({
    coverage: { nodesReporting: 3, nodesExpected: 3 },
    allocations: Array(3).fill({ ranSeconds: 10 }),
  });
  expect(await exported('b')).toMatchObject({ coverage: { nodesReporting: 0, nodesExpected: 1 }, allocations: [] });
});

test('the API and the CLI take the same time zones', async () => {
  const usage = (timeZone: string) => lab.client.call(LedgerServiceDefinition, 'getUsage', { by: 'day', timeZone });
  for (const zone of ['CST', 'ist', 'BST'])
    await expect(usage(zone)).rejects.toThrow(/^time_zone: .* is an abbreviation/);
  expect((await cli('usage', '--time-zone', 'CST')).stderr).toMatch(/is an abbreviation/);
  expect((await usage('America/Chicago')).rows).toMatchObject([{ key: '2026-02-28' }]);
  // CET is a zone's own name, and some hosts are set to it.
  const onHost = await runProgram('cli', ['usage', '--by', 'day', '--address', lab.grpc], { env: { TZ: 'CET' } });
  expect(onHost.stdout).toMatch(/^2026-03-01 /m);
  // A zone that is set by its offset has no name, and its days are still not those of UTC.
  const byOffset = await runProgram('cli', ['usage', '--by', 'day', '--address', lab.grpc], { env: { TZ: 'CST6' } });
  expect(byOffset.stdout).toMatch(/^2026-02-28 [^]*, -06:00\.$/m);
});

test('the waste of idle holders is summed, and its cost over those that have a price', async () => {
  const holding = (id: string, model: string) => ({
    facts: { devices: [{ id, model }], allocations: [{ id, devices: [{ deviceId: id }] }] },
    sample: { devices: [{ id, health: 'ok', utilizationPercent: 0 }], allocations: [{ id }] },
  });
  const idle = () => lab.client.call(DeviceServiceDefinition, 'listIdleHolders', { pool: 'idle' });
  for (const model of ['priced', 'other']) {
    await lab.send(model, [report(lab.nowMs - 36_000, lab.nowMs, holding(model, model))], {
      pool: 'idle',
      intervalMs: 36_000,
    });
  }
  expect(await idle()).toMatchObject({ wastedDeviceHours: 0.02, wastedCost: undefined });
  await lab.client.call(LedgerServiceDefinition, 'setPrice', {
    price: { model: 'priced', perDeviceHour: 100, startDate: '2026-01-01' },
  });
  expect(await idle()).toMatchObject({ wastedDeviceHours: 0.02, wastedCost: 1 });
});
