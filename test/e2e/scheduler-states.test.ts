import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { GIB } from '../../common/units.js';
import { AllocationServiceDefinition } from '../../proto/generated/poolstat/v1/allocations.js';
import { EventServiceDefinition } from '../../proto/generated/poolstat/v1/events.js';
import { JobServiceDefinition } from '../../proto/generated/poolstat/v1/jobs.js';
import { fixtureGpu } from '../support/fixture-allocations.js';
import { cgroupPaths, FixtureHost } from '../support/fixture-host.js';
import { startSampler } from '../support/fixture-sampler.js';
import { startLab } from '../support/lab.js';
import { runProgram } from '../support/processes.js';
import { waitFor } from '../support/wait.js';

const EPOCH_MS = Date.UTC(2026, 2, 1);

/** A Slurm node with one job of four cores, 1 GiB and a GPU. `until` delivers reports until one is as wanted. */
async function slurmNode() {
  const host = new FixtureHost();
  const say = (jobState: string, node: string) => {
    const shares = 'Nodes=n1 CPU_IDs=0-3 Mem=1024 GRES=gpu:1(IDX:0)';
    host.write('said/job', `JobId=41 JobName=fit UserId=ana(5) GroupId=ana(5) JobState=${jobState} ${shares}`);
    host.write('said/node', `NodeName=n1 ${node}`);
  };
  say('RUNNING', 'State=MIXED');
  host.write('scontrol', `#!/bin/sh\ncat ${host.root}/said/$4\n`);
  chmodSync(join(host.root, 'scontrol'), 0o755);
  host.addCgroup(cgroupPaths.slurm(41));
  const settings = { scontrol: join(host.root, 'scontrol') };
  const agent = await startSampler(host, { devices: [fixtureGpu(0)], settings, epochMs: EPOCH_MS });
  const lab = await startLab(EPOCH_MS);
  const sent = [];
  async function until(isWanted) {
    const from = sent.length;
    await waitFor('the report', async () => isWanted(sent[sent.push(await agent.next()) - 1]));
    lab.nowMs = sent.at(-1).toMs;
    await lab.send('n1', sent.slice(from));
  }
  const cli = async (...args: string[]) => (await runProgram('cli', [...args, '--address', lab.grpc])).stdout;
  return { host, say, until, sent, lab, cli };
}

test('a suspended job is shown as such, and is charged for its memory and GPU but no core', async () => {
  const { host, say, until, sent, lab, cli } = await slurmNode();
  const isSuspended = ({ facts }) => facts.allocations[0].suspended;
  await until(() => true);
  say('SUSPENDED', 'State=MIXED');
  host.write(`sys/fs/cgroup${cgroupPaths.slurm(41)}/cgroup.freeze`, '1\n');
  await until(isSuspended);

  const { job, allocations: records } = await lab.client.call(JobServiceDefinition, 'getJob', { id: '41' });
  const { allocations } = await lab.client.call(AllocationServiceDefinition, 'listAllocations', {});
  expect(job).toMatchObject({ state: 'running', suspended: true });
  expect(allocations).toMatchObject([{ suspended: true, heldDevices: 1, reserved: { cpuCores: 0, memoryBytes: GIB } }]);
  expect(records).toMatchObject([{ suspended: true, reserved: { cpuCores: 4 } }]);
  const { reservedCoreHours, reservedMemoryGibHours, deviceHours } = job.totals;
  expect([reservedCoreHours, reservedMemoryGibHours, deviceHours.held].map((hours) => Math.round(hours * 360))).toEqual(
    [4 * (sent.length - 1), sent.length, sent.length],
  );
  expect(await cli('allocs')).toContain('fit (suspended)');
  expect(await cli('job', '41')).toMatch(/State\W+suspended/);

  say('RUNNING', 'State=MIXED');
  await until((one) => !isSuspended(one));
  expect((await lab.client.call(JobServiceDefinition, 'getJob', { id: '41' })).job.suspended).toBeUndefined();
});

test('a drain is an event with its cause, for as long as it lasts', async () => {
  const { say, until, sent, lab, cli } = await slurmNode();
  const events = async () => (await lab.client.call(EventServiceDefinition, 'listEvents', { category: 'node' })).events;
  say('RUNNING', 'State=MIXED+DRAIN Reason=fan 2 [root@1700000000]');
  await until(({ facts }) => facts.scheduling.unschedulableReason);
  const drain = { kind: 'node-drained', message: 'n1 takes no new work (drained): fan 2', startMs: sent.at(-1).toMs };
  expect(await events()).toMatchObject([{ ...drain, endMs: undefined }]);
  expect(await cli('node', 'n1')).toMatch(/Scheduler Says\W+fan 2/);
  say('RUNNING', 'State=MIXED');
  await until(({ facts }) => !facts.scheduling.unschedulableReason);
  expect(await events()).toMatchObject([{ ...drain, endMs: sent.at(-1).toMs }]);
});
