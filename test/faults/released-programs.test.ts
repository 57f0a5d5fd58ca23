// The real agent, command and dump script of release 0.1.0, against this version's aggregator.
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from '@jest/globals';
import { VERSION } from '../../common/package-info.js';
import { floorTo, GIB, HOUR_MS, MIB, MINUTE_MS } from '../../common/units.js';
import { SchedulerServiceDefinition } from '../../proto/generated/poolstat/v1/schedulers.js';
import { temporaryDir } from '../support/cleanup.js';
import { fakeNvidiaSmi } from '../support/fake-tools.js';
import { cgroupPaths, fixtureContainerId, FixtureHost } from '../support/fixture-host.js';
import { fileOf } from '../support/keyed-lab.js';
import { finish, type Running } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { type AggregatorProcess, clientOf, startAgentProcess, startAggregatorProcess } from '../support/stack.js';
import { eventually } from '../support/wait.js';
import { reportsOf, type Run, sendTo } from '../support/workload.js';
import { builtRelease, startReleased, startReleasedAggregator } from './support/release.js';

const GROUPS = fileOf('- { GroupName: vision, GroupType: Job, GroupUsers: ada, MaxComputeResource: 64ACU }\n');

/** The released command, which must exit with 0. */
function commandAt(...flags: string[]) {
  const run = (...words: string[]) => finish(startReleased('cli/main.js', [...flags, ...words]));
  const text = async (...words: string[]) => {
    const result = await run(...words);
    expect(result).toMatchObject({ code: 0 });
    return result.stdout;
  };
  return { run, text, json: async (...words: string[]) => JSON.parse(await text(...words, '--format', 'json')) };
}

beforeAll(() => void builtRelease(), 10 * MINUTE_MS);

describe('with keys and TLS, on a host that the released agent measures', () => {
  const CONTAINER = fixtureContainerId(1);
  const dataDir = temporaryDir();
  let aggregator: AggregatorProcess;
  let cli: ReturnType<typeof commandAt>;
  let adminFlags: string[];
  let hostFlags: string[];
  let gpus: ReturnType<typeof fakeNvidiaSmi>;
  let agent: Running;

  beforeAll(async () => {
    const host = new FixtureHost({ cpus: 8, memoryTotalBytes: 32 * GIB, memoryUsedBytes: 8 * GIB });
    host.addCgroup(cgroupPaths.docker(CONTAINER), { cpuCores: 2, memoryBytes: GIB, pids: [200] });
    host.nameContainer(CONTAINER, 'trainer', { owner: 'ada' });
    host.run();
    gpus = fakeNvidiaSmi([
      { utilizationPercent: 80, processes: [{ pid: 200, memoryMib: 1000 }] },
      { utilizationPercent: 0, processes: [{ pid: 200, memoryMib: 500 }] },
      { utilizationPercent: 0, processes: [{ pid: 300, memoryMib: 700 }] },
      { utilizationPercent: 0 },
    ]);
    hostFlags = [...host.args, '--nvidia-smi', gpus.path, '--pool', 'lab'];

    aggregator = await startAggregatorProcess(['--force-tls'], { auth: true });
    const caFile = join(aggregator.dataDir, 'secrets/ca.crt');
    const keyFile = join(aggregator.dataDir, 'admin.key');
    adminFlags = ['--address', aggregator.grpc, '--ca-file', caFile, '--key-file', keyFile];
    cli = commandAt(...adminFlags);

    const line = await cli.text('join', '--pool', 'lab');
    const [, token, fingerprint] = /echo (\S+) .*--ca-fingerprint (\S+)/s.exec(line);
    const place = ['--aggregator', aggregator.grpc, '--data-dir', dataDir, '--node-name', 'node1', '--pool', 'lab'];
    const secrets = ['--join-token-file', fileOf(token), '--ca-fingerprint', fingerprint];
    expect(await finish(startReleased('agent/main.js', ['join', ...place, ...secrets]))).toMatchObject({ code: 0 });
    const quiet = ['--npu-smi', 'off', '--kernel-log', 'off', '--interval', '1s'];
    agent = startReleased('agent/main.js', [...place, ...quiet, ...hostFlags]);
    await eventually(async () =>
      expect(await cli.json('allocs')).toMatchObject({ allocations: [{ owner: 'ada', heldDevices: 2 }] }),
    );
    const waitingJobs = [{ id: '7', name: 'finetune', reason: 'no quota' }];
    await clientOf(aggregator.grpc, { keyFile, caFile }).call(SchedulerServiceDefinition, 'pushSchedulerRecords', {
      pool: 'lab',
      records: [{ scheduler: 'mine', timeMs: Date.now(), intervalMs: 10 * MINUTE_MS, instances: 1, waitingJobs }],
    });
  });

  test.each([
    ['nodes', /node1 +lab +ready .* 3\/4 +0\.1\.0/],
    ['node node1', /8\.0 GiB\/32 GiB[^]*trainer +ada/],
    ['pools', /lab +.* 3\/4/],
    ['pools describe lab', /Name += lab/],
    ['allocs', /trainer +ada/],
    [`alloc ${CONTAINER.slice(0, 8)}`, /Owner += ada/],
    ['top --once', /node1/],
    ['devices --detailed', /node1 +0 .* 80%/],
    ['free --count 1', /node1/],
    ['idle --for 0', /trainer/],
    ['orphans', /node1 +2 +300 .*700 MiB/],
    ['scheduler --pool lab', /mine/],
    ['queue --pool lab', /finetune .*no quota/],
    ['status', new RegExp(`Aggregator += ${VERSION}`)],
  ])('`poolstat %s` shows it', async (words, shown) => {
    await eventually(async () => expect(await cli.text(...words.split(' '))).toMatch(shown), 20_000);
  });

  test('the dump script prints its totals with a key that the command makes, until that is revoked', async () => {
    const { id, secret } = await cli.json('keys', 'create', '--role', 'node-read');
    expect(await cli.text('keys', 'list')).toContain(id);
    const flags = [...adminFlags, '--key-file', fileOf(`${id}:${secret}`)];
    const dump = () => finish(startReleased('scripts/dump-node-totals.js', flags));
    await eventually(async () => {
      const { stdout, ...ending } = await dump();
      expect(ending).toEqual({ code: 0, stderr: '' });
      expect(JSON.parse(stdout)).toMatchObject({
        name: 'node1',
        hostUsed: { memoryBytes: 8 * GIB },
        allocatedResourceUsage: { memoryStats: { usageBytes: 1024 * MIB } },
      });
    });
    await cli.text('keys', 'revoke', id);
    expect(await dump()).toMatchObject({ code: 4, stdout: '' });
  });

  test('the command changes nodes, pools and groups, and its failures keep their exit codes', async () => {
    const stateOf = async () => (await cli.json('node', 'node1')).node.state;
    await cli.text('nodes', 'maintenance', 'node1', '--reason', 'fans');
    expect(await stateOf()).toBe('maintenance');
    await cli.text('nodes', 'activate', 'node1');
    expect(await stateOf()).toBe('active');

    await cli.text('pools', 'create', 'spare');
    await cli.text('pools', 'update', 'spare', '--description', 'not in use');
    await cli.text('groups', 'apply', '--pool', 'spare', '-f', GROUPS);
    expect(await cli.text('groups', 'show', 'vision', '--pool', 'spare')).toContain('64');
    await cli.text('groups', 'delete', 'vision', '--pool', 'spare');
    await cli.text('pools', 'delete', 'spare');

    expect(await cli.run('pools', 'delete', 'lab')).toMatchObject({ code: 1 });
    expect(await cli.run('usage', '--by', 'colour')).toMatchObject({ code: 2 });
    expect(await cli.run('node', 'nobody')).toMatchObject({ code: 5 });
  });

  test('`poolstat health` exits with 6 once the agent has lost a card', async () => {
    await cli.text('health');
    gpus.set([{}, {}, {}, { lost: true }]);
    await eventually(async () =>
      expect(await cli.run('health')).toMatchObject({
        code: 6,
        stdout: expect.stringMatching(/node1 +failed +device 3/),
      }),
    );
  });

  test("today's agent carries on with its key and its spool, and no report is lost or refused", async () => {
    await agent.stop();
    const { delivery: before } = await cli.json('node', 'node1');
    agent = startAgentProcess(aggregator.grpc, hostFlags, { dataDir });
    await eventually(async () => {
      const { node, delivery } = await cli.json('node', 'node1');
      expect(node).toMatchObject({ agentVersion: VERSION, status: 'ready' });
      expect(delivery.accepted).toBeGreaterThan(before.accepted);
      expect(delivery).toMatchObject({ refused: 0, dropped: 0 });
    });
    expect((await cli.json('jobs', '--owner', 'ada')).jobs).toMatchObject([{ state: 'running', allocationCount: 1 }]);
    await agent.stop();
  });

  test('it simulates nodes, backs up and restores', async () => {
    await cli.text('simulate', '--pool', 'trial', '--nodes', '1', '--history', '10m', '--interval', '60s', '--once');
    const file = join(temporaryDir(), 'backup');
    await cli.text('backup', file);
    const { total } = await cli.json('usage', '--pool', 'trial');
    expect(total.deviceHours.held).toBeGreaterThan(0);
    await cli.text('nodes', 'retire', 'node1');
    await cli.text('restore', file, '--replace');
    expect((await cli.json('usage', '--pool', 'trial')).total).toEqual(total);
    expect((await cli.json('node', 'node1')).node.state).toBe('active');
  });
});

describe("on the same reports, the released command gets from this aggregator what it gets from the release's", () => {
  const START_MS = floorTo(Date.now() - 3 * HOUR_MS, HOUR_MS);
  const at = (minute: number) => new Date(START_MS + minute * MINUTE_MS).toISOString();
  const RANGE = `--since ${at(0)} --until ${at(45)}`;
  const RUNS: Run[] = [
    { node: 'n1', jobId: '1', owner: 'ada', from: 0, to: 30, devices: [0, 1], fault: 'xid-48' },
    { node: 'n2', jobId: '1', owner: 'ada', from: 0, to: 30, devices: [0] },
    { node: 'n2', jobId: '2', owner: 'bo', from: 10, to: 40, devices: [2] },
  ];
  /** Sentences, and what depends on the moment. */
  const UNLIKE = /^(coverage|notes|CreateTime|UpdateTime)$/;
  /** It has a random part. */
  const EVENT_ID = /^n1\/[0-9a-f]{16}-/;
  let commands: ReturnType<typeof commandAt>[];

  /** The release counted an allocation's cache as used in some sums, and today's version never does. */
  function reportsWithoutCache(node: string) {
    const reports = reportsOf(RUNS, node, START_MS, 0, 45);
    for (const { usage } of reports.flatMap(({ sample }) => sample.allocations))
      usage.memoryUsageBytes = usage.memoryWorkingSetBytes;
    return reports;
  }

  beforeAll(async () => {
    const aggregators = [await startReleasedAggregator((await startRedis()).url), await startAggregatorProcess()];
    commands = aggregators.map(({ grpc }) => commandAt('--address', grpc, '--time-zone', 'UTC'));
    for (const [index, { grpc }] of aggregators.entries()) {
      await commands[index].text('prices', 'set', 'H100', '2.50', '--from', '2020-01-01');
      for (const node of ['n1', 'n2']) await sendTo(grpc, node, reportsWithoutCache(node));
      await commands[index].text('groups', 'apply', '-f', GROUPS);
    }
  });

  test.each([
    [`usage ${RANGE}`, '"cost":5'],
    [`usage --by model --price H100=1 ${RANGE}`, '"cost":2'],
    [`jobs ${RANGE}`, '"owner":"bo"'],
    ['job 1', '"allocationCount":2'],
    ['alloc 2@n2', '"owner":"bo"'],
    [`history node n1 --device 0 ${RANGE}`, 'powerWatts'],
    ['history alloc 2@n2', '"points":[{'],
    [`history pool ${RANGE}`, 'nodesReporting'],
    [`monitor --statistic average ${RANGE}`, '"value":25'],
    [`nodes --at ${at(20)}`, '"name":"n2"'],
    [`timeline n1 --at ${at(1)}`, 'xid-48'],
    [`events --category fault ${RANGE}`, 'xid-48'],
    ['groups export', 'vision'],
    ['prices', '2.5'],
  ])('poolstat %s', async (words, held) => {
    const answerOf = async ({ text }) =>
      JSON.parse(await text(...words.split(' '), '--format', 'json'), (key, value) =>
        UNLIKE.test(key) || EVENT_ID.test(value) ? undefined : value,
      );
    await eventually(async () => {
      const [theirs, ours] = await Promise.all(commands.map(answerOf));
      expect(JSON.stringify(theirs)).toContain(held);
      expect(ours).toEqual(theirs);
    }, 20_000);
  });

  test('poolstat export', async () => {
    const [theirs, ours] = await Promise.all(commands.map(({ text }) => text('export', ...RANGE.split(' '))));
    expect(theirs.trim().split('\n')).toHaveLength(1 + RUNS.length);
    expect(ours.split('\n').sort()).toEqual(theirs.split('\n').sort());
  });
});
