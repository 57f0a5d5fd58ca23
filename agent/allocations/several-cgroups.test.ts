import { expect, test } from '@jest/globals';
import { GIB } from '../../common/units.js';
import { watchAllocations } from '../../test/support/fixture-allocations.js';
import { cgroupPaths, fixtureContainerId, FixtureHost, fixtureUuid } from '../../test/support/fixture-host.js';

const POD = fixtureUuid(1);
const [A, B] = [1, 2].map(fixtureContainerId);
const stat = (ticks: number) => `9 (a) R 1 1 1 0 -1 0 0 0 0 0 ${ticks} 0 0 0 20 0`;

test.each([
  [1, `/kubepods/pod${POD}`, `/kata_${A}`, `/kata_overhead/${A}`],
  [1, `/kubepods/pod${POD}`, `/${A}`, `/vc/kata_${A}`],
  [2, cgroupPaths.pod(POD), `/cri-containerd-${A}.scope`, `/kata_overhead/${A}`],
] as const)("on v%i, %s%s has the VM's memory from %s", async (version, pod, sandbox, overhead) => {
  const host = new FixtureHost({ version });
  host.addCgroup(pod, { cpuCores: 1, cpuLimitCores: 2 });
  host.addCgroup(pod + sandbox, { cpuCores: 1 });
  host.addCgroup(overhead, { cpuCores: 0.5, memoryBytes: 8 * GIB, pids: [9] });
  host.addCgroup(`/kata_overhead/${B}`, { memoryBytes: GIB, pids: [10] });
  const { next, source } = await watchAllocations(host);
  const { of, samples } = await next();
  const whole = { cpuCores: expect.closeTo(1.5), memoryWorkingSetBytes: 6 * GIB };
  expect(of(POD)).toMatchObject({ usage: whole, tasks: { [A.slice(0, 12)]: whole }, limits: { cpuCores: 2 } });
  expect([samples.length, source.locate(9).allocationId, source.locate(10)]).toEqual([1, POD, undefined]);
});

test("a Docker container under Kata has its VM's memory and keeps its limit, and no user can add to it", async () => {
  const host = new FixtureHost({ version: 1 });
  host.addCgroup(`/docker/kata_${A}`, { memoryLimitBytes: 16 * GIB });
  host.addCgroup(`/kata_overhead/${A}`, { memoryBytes: 8 * GIB });
  host.addCgroup(`/user.slice/user-7.slice/user@7.service/kata_overhead/${A}`, { memoryBytes: GIB });
  const { usage, reserved } = (await (await watchAllocations(host)).next()).of(A);
  expect([usage.memoryUsageBytes, reserved]).toEqual([8 * GIB, { memoryBytes: 16 * GIB }]);
});

const COLON_FORM = `kubepods-pod${POD.replaceAll('-', '_')}.slice:cri-containerd:${A}`;

test.each([
  [POD, `/system.slice/containerd.service/${COLON_FORM}`, `/${COLON_FORM}`],
  [A, `/system.slice/docker.service/docker-${A}.scope`, `/system.slice/docker-${A}.scope`],
])('%s, with its memory at %s and its CPU at %s, counts each once', async (id, memoryPath, cpuPath) => {
  const host = new FixtureHost({ version: 1 });
  host.addCgroup(memoryPath, { memoryBytes: GIB, memoryLimitBytes: 2 * GIB, pids: [9], only: ['memory'] });
  host.addCgroup(cpuPath, { cpuCores: 2, cpuLimitCores: 3, only: ['cpu,cpuacct'] });
  host.write('proc/9/stat', stat(0));
  const { next } = await watchAllocations(host);
  host.write('proc/9/stat', stat(1900));
  const { usage, tasks, limits } = (await next()).of(id);
  expect(usage ?? Object.values(tasks)[0]).toMatchObject({ cpuCores: expect.closeTo(2), memoryUsageBytes: GIB });
  expect(limits).toEqual({ cpuCores: 3, memoryBytes: 2 * GIB });
});

test("a container that has a cgroup of its own only for memory is already in its pod's CPU", async () => {
  const host = new FixtureHost({ version: 1 });
  host.addCgroup(cgroupPaths.pod(POD), { cpuCores: 2 });
  host.addCgroup(`/system.slice/containerd.service/${COLON_FORM}`, { memoryBytes: GIB, pids: [9], only: ['memory'] });
  host.write('proc/9/stat', stat(0));
  const { next } = await watchAllocations(host);
  host.write('proc/9/stat', stat(2000));
  expect((await next()).of(POD).usage.cpuCores).toBeCloseTo(2);
});

test("an old Nomad's raw_exec task, which is only in the freezer, is seen beside exec tasks", async () => {
  const host = new FixtureHost({ version: 1 });
  host.addCgroup(`/nomad/${fixtureUuid(2)}.web`);
  host.write(`sys/fs/cgroup/freezer/nomad/${fixtureUuid(3)}/cgroup.procs`, '9\n');
  host.write('proc/9/environ', `NOMAD_ALLOC_ID=${fixtureUuid(4)}\0NOMAD_TASK_NAME=raw\0`);
  host.write('proc/9/stat', stat(0));
  const { next } = await watchAllocations(host);
  host.write('proc/9/stat', stat(500));
  expect((await next()).of(fixtureUuid(4)).tasks.raw.cpuCores).toBe(0.5);
});

test('on v1, what starts inside a container that has long had no children is found at once', async () => {
  const host = new FixtureHost({ version: 1 });
  host.addCgroup(cgroupPaths.docker(A), { cpuCores: 3 });
  const { next } = await watchAllocations(host);
  await next();
  host.addCgroup(`${cgroupPaths.docker(A)}/docker/${B}`, { cpuCores: 2 });
  expect((await next()).facts.map(({ id }) => id)).toEqual([A, B]);
  host.removeCgroup(cgroupPaths.docker(A));
  expect((await next()).facts).toEqual([]);
});

test('on v1, a unit with only CPU accounting is found at once inside a chosen slice', async () => {
  const host = new FixtureHost({ version: 1 });
  host.addCgroup('/train.slice', { cpuCores: 3 });
  const { next } = await watchAllocations(host, { systemdUnit: ['train.slice', 'train.service'] });
  await next();
  host.addCgroup('/train.slice/train.service', { cpuCores: 2, only: ['cpu,cpuacct'] });
  expect((await next()).facts.map(({ id }) => id)).toEqual(['train.slice@n1', 'train.service@n1']);
});

test('a changed limit shows within 30 samples', async () => {
  const host = new FixtureHost({ version: 1 });
  const cgroup = host.addCgroup(cgroupPaths.docker(A), { memoryLimitBytes: GIB });
  const { next } = await watchAllocations(host);
  await next();
  cgroup.memoryLimitBytes = 2 * GIB;
  for (let sample = 1; sample < 30; sample++) await next();
  expect((await next()).of(A).limits.memoryBytes).toBe(2 * GIB);
});
