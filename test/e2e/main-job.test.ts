import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from '@jest/globals';
import { GIB, MIB } from '../../common/units.js';
import { NodeServiceDefinition } from '../../proto/generated/poolstat/v1/nodes.js';
import { temporaryDir } from '../support/cleanup.js';
import { fakeNpuSmi, fakeNvidiaSmi } from '../support/fake-tools.js';
import { cgroupPaths, FixtureHost } from '../support/fixture-host.js';
import { runProgram } from '../support/processes.js';
import { freePort } from '../support/redis.js';
import { type AggregatorProcess, startAgentProcess, startAggregatorProcess } from '../support/stack.js';
import { eventually, waitFor } from '../support/wait.js';

const ALLOC = '11111111-aaaa-4bbb-8ccc-dddddddddddd';
const CONTAINER = 'c0ffee'.padEnd(64, '0');

let aggregator: AggregatorProcess;
let agent: ReturnType<typeof startAgentProcess>;
let hostArgs: string[];

const get = async (path: string) => (await fetch(aggregator.url + path)).json();
const json = async (...words: string[]) => JSON.parse((await aggregator.cli(...words, '--format', 'json')).stdout);

beforeAll(async () => {
  const host = new FixtureHost({
    cpus: 8,
    coreMhz: 2500,
    memoryTotalBytes: 32 * GIB,
    memoryUsedBytes: 8 * GIB,
    busyShare: 0.5,
  });
  host.addCgroup(cgroupPaths.nomad(ALLOC, 'web'), { cpuCores: 1, memoryBytes: 400 * MIB, pids: [100] });
  host.addCgroup(cgroupPaths.nomad(ALLOC, 'logs'), { cpuCores: 0.5, memoryBytes: 200 * MIB });
  host.addCgroup(cgroupPaths.docker(CONTAINER), { cpuCores: 2, memoryBytes: 424 * MIB, pids: [200] });
  host.nameContainer(CONTAINER, 'trainer', { owner: 'team-a' });
  host.run();
  const gpus = fakeNvidiaSmi([
    { utilizationPercent: 80, memoryUsedMib: 40_960, processes: [{ pid: 100, memoryMib: 40_000 }] },
    { utilizationPercent: '[N/A]' },
  ]);
  const npus = fakeNpuSmi([
    { utilizationPercent: 30, memoryUsedMib: 16_384, processes: [{ pid: 200, memoryMib: 12_000 }] },
  ]);
  // Nothing listens at this address, so the fixture's Nomad allocation is known by its cgroups alone.
  const noNomad = ['--nomad-address', `http://127.0.0.1:${await freePort()}`];
  hostArgs = [...host.args, ...noNomad, '--nvidia-smi', gpus.path, '--npu-smi', npus.path];
  aggregator = await startAggregatorProcess();
  agent = startAgentProcess(aggregator.grpc, [...hostArgs, '--pool', 'lab']);
});

describe('from a fixture host, through the real agent and aggregator', () => {
  test("Nomad's client stats carry the sum over the node's allocations", async () => {
    await eventually(async () => {
      const stats = await get('/v1/client/stats?node_id=node1');
      const { CpuStats, MemoryStats, DeviceStats } = stats.AllocatedResourceUsage;
      expect(Math.abs(CpuStats.Percent - 350)).toBeLessThan(20);
      expect(CpuStats.TotalTicks).toBeCloseTo(CpuStats.Percent * 25);
      expect(MemoryStats).toMatchObject({ Usage: GIB, RSS: 768 * MIB, Cache: 256 * MIB, KernelMaxUsage: 0 });
      expect(MemoryStats.Measured).not.toContain('Kernel Max Usage');
      expect(
        DeviceStats.map((group) => [
          group.Type,
          Object.values(group.InstanceStats).map((one) => one.Summary.IntNumeratorVal),
        ]),
      ).toEqual([
        ['gpu', [40_000]],
        ['npu', [12_000]],
      ]);
      expect(stats.Memory).toMatchObject({ Total: 32 * GIB, Available: 24 * GIB });
      expect(stats.CPU).toHaveLength(8);
      expect(Math.abs(stats.CPUTicksConsumed - 10_000)).toBeLessThan(300);
    });
  });

  test("an allocation's stats have its tasks, whatever its runtime", async () => {
    const nomad = await get(`/v1/client/allocation/${ALLOC}/stats`);
    expect(nomad.ResourceUsage.MemoryStats.Usage).toBe(600 * MIB);
    expect(nomad.Tasks.logs.ResourceUsage.MemoryStats.Usage).toBe(200 * MIB);
    expect([nomad.Tasks.web, nomad.Tasks.logs].map((task) => task.ResourceUsage.DeviceStats.length)).toEqual([1, 0]);
    const container = await get('/v1/client/allocation/c0ffee/stats');
    expect(container.Tasks.trainer.ResourceUsage.MemoryStats.Usage).toBe(424 * MIB);
    expect((await fetch(`${aggregator.url}/v1/client/allocation/nope/stats`)).status).toBe(404);
  });

  test('the commands show the same figures', async () => {
    await eventually(async () => {
      expect((await json('nodes')).nodes).toMatchObject([
        {
          name: 'node1',
          pool: 'lab',
          status: 'ready',
          allocationCount: 2,
          devices: { total: 3, allocated: 2, free: 1, busy: 2 },
        },
      ]);
    });
    expect((await json('allocs')).allocations).toMatchObject([{ id: ALLOC }, { name: 'trainer', owner: 'team-a' }]);
    expect((await json('devices')).devices.map((device) => device.utilizationPercent)).toEqual([80, null, 30]);
    await eventually(async () => {
      expect((await aggregator.cli('node', 'node1')).stdout).toMatch(
        /Allocation Resource Utilization\n.*\n\d+\/20000 MHz .* 768 MiB\/32 GiB/,
      );
    });
  });

  test('the monitor shows them too, and a GPU with no reading is left out of the mean', async () => {
    await eventually(async () => {
      const { metrics } = await get('/v2/default/pools/lab/monitor?time_range=-1.-1.5&statistics=minimum');
      const latest = metrics.map(({ dataPoints }) =>
        dataPoints.map((point) => point.statistics[0].value).findLast((value) => value !== -1),
      );
      expect(Math.abs(latest[0] - 50)).toBeLessThan(2);
      expect(latest.slice(1, 6)).toEqual([25, 80, 25, 30, 25]);
    });
  });

  test('snapshot prints the same host with no aggregator', async () => {
    const { code, stdout } = await runProgram('agent', [
      'snapshot',
      ...hostArgs,
      '--kernel-log',
      'off',
      '--format',
      'json',
    ]);
    expect(code).toBe(0);
    expect(JSON.parse(stdout)).toMatchObject({
      host: { cpuTotalCores: 8, memoryTotalBytes: 32 * GIB },
      devices: [
        { vendor: 'nvidia', processes: [{ pid: 100, allocationId: ALLOC }] },
        { utilizationPercent: null },
        { vendor: 'ascend' },
      ],
    });
  });

  test('a second daemon on the same folder or port says what to do', async () => {
    const second = await runProgram('agent', ['--data-dir', agent.dataDir, '--aggregator', aggregator.grpc]);
    expect(second).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^poolstat-agent: the data folder .* is in use.*--data-dir\n$/),
    });
    const listen = ['--grpc-listen', aggregator.grpc, '--http-listen', '127.0.0.1:0'];
    const clash = await runProgram('aggregator', ['--no-auth', '--data-dir', temporaryDir(), ...listen]);
    expect(clash.code).toBe(1);
    expect(clash.stderr).toMatch(/poolstat-aggregator: cannot listen on .*: the port is in use.*--grpc-listen\n$/);
  });

  test("once the agent stops, the watch says so and the node's use is no longer served", async () => {
    await agent.stop();
    for await (const { nodes } of aggregator.client.stream(NodeServiceDefinition, 'watchNodes', {})) {
      if (nodes[0].status === 'ready') continue;
      expect(nodes[0]).toMatchObject({
        allocatedResourceUsage: undefined,
        hostUsed: undefined,
        capacity: { cpuCores: 8 },
      });
      break;
    }
    const response = await fetch(`${aggregator.url}/v1/client/stats?node_id=node1`);
    expect([response.status, await response.text()]).toEqual([503, expect.stringMatching(/node1 is (late|down)/)]);
  });

  test('a restarted agent carries on, and nothing is counted twice', async () => {
    const before = (await json('node', 'node1')).delivery.accepted;
    startAgentProcess(aggregator.grpc, [...hostArgs, '--pool', 'lab'], { dataDir: agent.dataDir });
    await waitFor('new reports', async () => (await json('node', 'node1')).delivery.accepted > before);
    expect((await json('node', 'node1')).delivery).toMatchObject({ repeated: 0, refused: 0, dropped: 0 });
  });
});

describe('bad input gets one line', () => {
  const file = (content: string) => {
    const path = join(temporaryDir(), 'settings.yaml');
    writeFileSync(path, content);
    return path;
  };
  test.each([
    ['agent', () => ['--interval', '90s'], 2, /--interval: it must be from 1s to 1m, not "90s"/],
    ['agent', () => ['--pool', 'My_Pool'], 2, /--pool: "My_Pool" is not a pool name/],
    ['agent', () => ['--intervall', '5'], 2, /unknown option '--intervall'.*--interval/],
    ['agent', () => ['--config', file('nodename: a\npoool: b')], 2, /line 2: unknown key "poool"; did you mean "pool"/],
    ['agent', () => ['--data-dir', join(file(''), 'below')], 1, /cannot write to the data folder/],
    [
      'aggregator',
      () => ['--data-dir', temporaryDir(), '--redis-url', 'http://:hush@x'],
      2,
      /--redis-url must be redis:\/\/(?!.*hush)/,
    ],
  ] as const)('%s: %#', async (program, args, code, message) => {
    const result = await runProgram(program, args());
    expect(result).toMatchObject({ code, stdout: '', stderr: expect.stringMatching(message) });
    expect(result.stderr.trim().split('\n')).toHaveLength(1);
  });

  test('an unreachable Redis', async () => {
    const url = `redis://127.0.0.1:${await freePort()}`;
    const result = await runProgram('aggregator', ['--data-dir', temporaryDir(), '--redis-url', url]);
    expect(result).toMatchObject({
      code: 3,
      stderr: expect.stringMatching(/cannot use Redis at .*ECONNREFUSED.*start it/),
    });
  });
});
