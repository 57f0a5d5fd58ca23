import { beforeAll, expect, test } from '@jest/globals';
import { MIB } from '../../common/units.js';
import { watchNode } from '../support/device-stack.js';
import { fakeNpuSmi, fakeNvidiaSmi, gpuUuid } from '../support/fake-tools.js';
import { cgroupPaths, FixtureHost } from '../support/fixture-host.js';
import { runProgram } from '../support/processes.js';
import { type AggregatorProcess, startAgentProcess, startAggregatorProcess } from '../support/stack.js';
import { eventually } from '../support/wait.js';

let aggregator: AggregatorProcess;
beforeAll(async () => void (aggregator = await startAggregatorProcess()));

test.concurrent('host counters arrive on time while both tools hang', async () => {
  const [nvidia, npu] = [fakeNvidiaSmi([{}]), fakeNpuSmi([{}])];
  const tools = ['--nvidia-smi', nvidia.path, '--npu-smi', npu.path, '--claim-ascend-chips'];
  // With this deadline no call is given up during the test, so any report that comes has not waited for one.
  const args = ['--node-name', 'hung', ...tools, '--device-timeout', '10m'];
  const agent = startAgentProcess(aggregator.grpc, args);
  const node = watchNode(aggregator, 'hung');
  const expectReportsToGoOn = async () => {
    const before = await node.get();
    const after = await node.until(({ delivery }) => delivery.accepted >= before.delivery.accepted + 3);
    expect(after.node.status).toBe('ready');
    expect(after.host.cpuUsedCores).toBeGreaterThanOrEqual(0);
    expect(after.devices).toMatchObject(Array(2).fill({ health: 'unknown', powerWatts: undefined }));
    expect(npu.running()).toHaveLength(1);
  };
  await node.untilHealth('ok ok');
  nvidia.hang();
  npu.hang();
  await node.untilHealth('unknown unknown');
  await expectReportsToGoOn();

  expect(await agent.stop()).toBe(0);
  expect([...nvidia.running(), ...npu.running()]).toEqual([]);
  const restarted = startAgentProcess(aggregator.grpc, args, { dataDir: agent.dataDir });
  await node.until(({ problems }) => problems.some(({ message }) => message.includes('not answered yet')));
  await expectReportsToGoOn();
  await restarted.stop();
});

test.concurrent('a fault is one event, with its allocation, through a restart, and it ends', async () => {
  const host = new FixtureHost();
  const container = 'c'.repeat(64);
  host.addCgroup(cgroupPaths.docker(container), { cpuCores: 1, memoryBytes: MIB, pids: [4100] });
  const working = { utilizationPercent: 90, memoryUsedMib: 700, processes: [{ pid: 4100, memoryMib: 600 }] };
  const nvidia = fakeNvidiaSmi([{}, working]);
  const args = ['--node-name', 'faulty', '--nvidia-smi', nvidia.path, ...host.args];
  const first = startAgentProcess(aggregator.grpc, args);
  const node = watchNode(aggregator, 'faulty');
  const { devices } = await node.until((answer) => answer.devices[1]?.holders.length);
  expect(devices[1].holders).toMatchObject([
    { allocationId: container, memoryUsedBytes: 600 * MIB, utilizationPercent: 90 },
  ]);

  nvidia.set([{}, { ...working, lost: true }]);
  const event = { kind: 'device-lost', severity: 'critical', deviceId: gpuUuid(1), allocations: [{ id: container }] };
  await eventually(async () => expect(await node.faults()).toMatchObject([{ ...event, endMs: undefined }]));
  const [opened] = await node.faults();

  await first.stop('SIGKILL');
  const calls = nvidia.calls().length;
  const second = startAgentProcess(aggregator.grpc, args, { dataDir: first.dataDir });
  const { delivery } = await node.until(() => nvidia.calls().length > calls + 3);
  await node.until((answer) => answer.delivery.accepted >= delivery.accepted + 2);
  expect(await node.faults()).toEqual([opened]);

  nvidia.set([{}, {}]);
  await eventually(async () => expect(await node.faults()).toEqual([{ ...opened, endMs: expect.any(Number) }]));
  await node.untilHealth('ok ok');
  await second.stop();
});

test.concurrent('an operator pauses polling, resumes it, and accepts a card that was taken out', async () => {
  const npu = fakeNpuSmi([{}, {}]);
  const agent = startAgentProcess(aggregator.grpc, [
    '--node-name',
    'serviced',
    '--npu-smi',
    npu.path,
    '--claim-ascend-chips',
  ]);
  const node = watchNode(aggregator, 'serviced');
  const devices = (...words: string[]) => runProgram('agent', ['devices', ...words, '--data-dir', agent.dataDir]);
  await node.untilHealth('ok ok');
  expect(await devices('pause', '--for', '1h')).toMatchObject({ code: 0, stdout: 'device polling is paused for 1h\n' });
  await node.untilHealth('unknown unknown');
  npu.set([{}]);
  expect(await devices('accept')).toMatchObject({ code: 1, stderr: expect.stringContaining('paused') });
  expect((await devices('resume')).code).toBe(0);
  await node.untilHealth('ok failed');
  expect((await devices('accept')).stdout).toContain('forgotten: npu-1-0');
  await node.untilHealth('ok');
  await agent.stop();
  expect(await devices('resume')).toMatchObject({ code: 3, stderr: expect.stringContaining('no agent') });
});
