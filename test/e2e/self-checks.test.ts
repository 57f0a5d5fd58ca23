import { chmodSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from '@jest/globals';
import { GIB } from '../../common/units.js';
import { AllocationServiceDefinition } from '../../proto/generated/poolstat/v1/allocations.js';
import { DeviceServiceDefinition } from '../../proto/generated/poolstat/v1/devices.js';
import { temporaryDir } from '../support/cleanup.js';
import { fakeNvidiaSmi, gpuUuid } from '../support/fake-tools.js';
import { cgroupPaths, fixtureContainerId, FixtureHost, fixtureUuid } from '../support/fixture-host.js';
import { runProgram } from '../support/processes.js';
import { type AggregatorProcess, startAgentProcess, startAggregatorProcess } from '../support/stack.js';
import { eventually } from '../support/wait.js';

const PRIVATE = ['adalovelace', 'bobnoyce', 'moonshot', 'genomics', 'hunter2', 'trainmodel', 'hush-queue', 'vault-9'];

/**
 * Job 41 is granted GPU 0 and leaves it alone. Job 42 is granted nothing, and works on it. DCGM watches GPU 1.
 * A Nomad task with 64 GiB has a quarter of that in page cache.
 */
function troubledHost() {
  const host = new FixtureHost({ memoryTotalBytes: 128 * GIB });
  host.write('etc/passwd', 'root:x:0:0::/:/bin/sh\nbobnoyce:x:1501:1501::/:/bin/sh\n');
  host.addCgroup(cgroupPaths.slurm(41), { memoryBytes: GIB, pids: [410] });
  host.addCgroup(cgroupPaths.slurm(42), { memoryBytes: GIB, pids: [420] });
  host.addCgroup(cgroupPaths.nomad(fixtureUuid(1), 'db'), { memoryBytes: 64 * GIB, pids: [500] });
  host.addCgroup(cgroupPaths.docker(fixtureContainerId(1)), { memoryBytes: GIB, pids: [600] });
  host.nameContainer(fixtureContainerId(1), 'moonshot', { 'hunter2.key': 'hunter2' });
  host.write('proc/420/status', 'Name:\ttrainmodel\nUid:\t1501\n');
  host.write('proc/7/status', 'Name:\tnv-hostengine\nUid:\t0\n');
  host.write('etc/slurm/gres.conf', 'AutoDetect=nvml\n');
  const job = (id: number, user: string, gres: string) =>
    `echo 'JobId=${id} JobName=moonshot UserId=${user}(15${id}) GroupId=lab(9) Account=genomics QOS=normal JobState=RUNNING Partition=hush-queue AllocNode:Sid=login:1 Nodes=vault-9 CPU_IDs=0-1 Mem=4096 GRES=${gres} '`;
  host.write(
    'scontrol',
    `#!/bin/sh
case "$*" in
  *41*) ${job(41, 'adalovelace', 'gpu:1(IDX:0)')} ;;
  *42*) ${job(42, 'bobnoyce', '')} ;;
  *node*) echo 'NodeName=vault-9 CPUTot=8 RealMemory=64000 State=MIXED+DRAIN Reason=ask adalovelace' ;;
esac
`,
  );
  chmodSync(join(host.root, 'scontrol'), 0o755);
  const nvidia = fakeNvidiaSmi([
    { utilizationPercent: 90, processes: [{ pid: 420, memoryMib: 9000 }] },
    { utilizationPercent: 0, processes: [{ pid: 7, memoryMib: 300 }] },
  ]);
  host.run(200);
  const tools = ['--nvidia-smi', nvidia.path, '--npu-smi', 'off', '--kernel-log', 'off'];
  return [...host.args, ...tools, '--scontrol', join(host.root, 'scontrol'), '--node-name', 'vault-9'];
}

const PROBLEM = {
  source: 'self-check',
  kind: 'ungranted-use',
  message: 'a process uses device 0, which its allocation was not granted',
};

let aggregator: AggregatorProcess;
let hostArgs: string[];
const json = async (...words: string[]) => JSON.parse((await aggregator.cli(...words, '--format', 'json')).stdout);

beforeAll(async () => {
  aggregator = await startAggregatorProcess();
  hostArgs = troubledHost();
  startAgentProcess(aggregator.grpc, hostArgs);
});

describe('doctor', () => {
  const folder = join(temporaryDir(), 'report');

  test('names the disagreement, its job and a remedy', async () => {
    const args = ['--aggregator', aggregator.grpc, '--data-dir', temporaryDir(), '--format', 'json'];
    const { stdout } = await runProgram('agent', ['doctor', ...hostArgs, ...args, '--save', folder]);
    expect(JSON.parse(stdout).checks.filter(({ source }) => source === 'self-check')).toEqual([
      {
        source: 'self-check',
        outcome: 'warning',
        detail: `ungranted-use: ${PROBLEM.message}; allocations: moonshot (42@vault-9)`,
        remedy: expect.stringContaining('ask for its devices'),
      },
    ]);
  });

  test('saves what gives the same disagreement when it is replayed', async () => {
    const { stdout } = await runProgram('agent', ['snapshot', '--replay', folder, '--format', 'json']);
    const { problems, devices, allocations } = JSON.parse(stdout);
    const subjects = { allocationIds: [devices[0].processes[0].allocationId], deviceIds: [devices[0].id] };
    expect(problems.filter(({ source }) => source === 'self-check')).toMatchObject([{ ...PROBLEM, subjects }]);
    expect(allocations.flatMap((one) => one.devices)).toMatchObject([{ deviceId: devices[0].id }]);
    expect(readFileSync(join(folder, 'nvidia-smi-list.txt'), 'utf8')).toContain(devices[0].id);
  });

  test('saves no secret, and no name of a user, a job or the host', async () => {
    const live = (await runProgram('agent', ['snapshot', ...hostArgs, '--format', 'json'])).stdout;
    const saved = readdirSync(folder).map((name) => readFileSync(join(folder, name), 'utf8'));
    const secrets = [...PRIVATE, gpuUuid(0), fixtureUuid(1), fixtureContainerId(1)];
    expect(secrets.filter((secret) => live.includes(secret))).toEqual(secrets);
    expect(secrets.filter((secret) => saved.join().includes(secret))).toEqual([]);
  });

  test('a folder that it did not write is refused in one line', async () => {
    const { code, stderr } = await runProgram('agent', ['snapshot', '--replay', temporaryDir()]);
    expect([code, stderr]).toEqual([2, expect.stringMatching(/^.*reading\.json: there is no such file\n$/)]);
  });
});

test('page cache is not shown as used, and the shape of Nomad still has it', async () => {
  await eventually(async () => {
    const { allocations } = await aggregator.client.call(AllocationServiceDefinition, 'listAllocations', {});
    expect(allocations.find(({ runtime }) => runtime === 'nomad')).toMatchObject({
      used: { memoryBytes: 48 * GIB },
      resourceUsage: { memoryStats: { usageBytes: 64 * GIB } },
    });
  });
  expect((await json('nodes')).nodes[0].allocationsUsed.memoryBytes).toBe(0.75 * 67 * GIB);
  expect((await json('groups')).groups[0].use.usedMemoryBytes).toBe(0.75 * 67 * GIB);
});

test('a lasting disagreement is named in health, status and /metrics', async () => {
  await eventually(async () => {
    const { problems } = await aggregator.client.call(DeviceServiceDefinition, 'getHealth', {});
    expect(problems).toContainEqual({
      ...{ node: 'vault-9', pool: 'default', ...PROBLEM },
      subjects: { allocationIds: ['42@vault-9'], deviceIds: [gpuUuid(0)] },
    });
  });
  expect((await aggregator.cli('health')).stdout).toMatch(/self-check +ungranted-use: .*; allocations: 42@vault-9/);
  const metrics = await (await fetch(`${aggregator.url}/metrics`)).text();
  expect(metrics).toMatch(/^poolstat_agent_disagreement\{.*kind="ungranted-use".*\} 1$/m);
  expect(metrics).not.toContain('source="self-check"');
  expect((await json('status')).concerns).toContainEqual(expect.stringMatching(/^vault-9 .*ungranted-use/));
});

test('whoever works on the card pays for it, as an estimate, and the monitor pays nothing', async () => {
  const { rows, total, notes } = await json('usage');
  const held = total.deviceHours.held;
  expect(rows[0]).toMatchObject({ key: 'bobnoyce', deviceHours: { busy: expect.closeTo(held, 2), idle: 0 } });
  expect(rows[0].deviceHours.busy).toBeGreaterThan(held / 2);
  expect(rows[0].estimatedDeviceHours).toBeGreaterThan(held / 2);
  expect(rows.map(({ key }) => key)).not.toContain('root');
  expect(notes).toContainEqual(expect.stringContaining('device-hours are estimated'));
  expect((await json('orphans')).orphans).toEqual([]);
});
