import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { GIB, MIB } from '../../common/units.js';
import { fixtureGpu, watchAllocations } from '../../test/support/fixture-allocations.js';
import { cgroupPaths, fixtureContainerId, FixtureHost, fixtureUuid } from '../../test/support/fixture-host.js';

const [ALLOC, POD] = [fixtureUuid(1), fixtureUuid(2)];
const [A, B, C] = [1, 2, 3].map(fixtureContainerId);

describe.each([1, 2] as const)('on cgroup v%i', (version) => {
  test('every runtime on one host is measured', async () => {
    const host = new FixtureHost({ version });
    host.addCgroup(cgroupPaths.nomad(ALLOC, 'log.shipper'), { cpuCores: 0.5, cpuSeconds: 9000, memoryLimitBytes: GIB });
    host.addCgroup(cgroupPaths.nomad(ALLOC, 'web'), { cpuCores: 1, memoryLimitBytes: 2 * GIB });
    host.addCgroup(cgroupPaths.pod(POD), { cpuCores: 2 });
    host.addCgroup(cgroupPaths.podContainer(POD, A), { cpuCores: 2, throttledPeriods: 4, pids: [70] });
    host.addCgroup(cgroupPaths.podContainer(POD, B));
    host.namePod(POD, 'vision', 'trainer-0', { main: A });
    host.addCgroup(cgroupPaths.slurm(12), { cpuset: '0-1,4', memoryLimitBytes: GIB });
    host.addCgroup(`${cgroupPaths.slurm(12)}/step_batch`, { pids: [71] });
    host.addCgroup(cgroupPaths.podman(C), { cpuCores: 0.4, memoryBytes: 400 * MIB, cpuLimitCores: 0.5 });
    host.addCgroup('/system.slice/ssh.service', { cpuCores: 1, pids: [72] });
    const { next, source } = await watchAllocations(host);
    const { of, samples, problems } = await next();

    expect(problems).toEqual([]);
    expect(samples.map(({ id }) => id).sort()).toEqual([ALLOC, POD, C, '12@n1'].sort());
    expect(of(ALLOC)).toMatchObject({
      runtime: 'nomad',
      usage: undefined,
      tasks: { 'log.shipper': { cpuCores: expect.closeTo(0.5) }, web: { cpuCores: expect.closeTo(1) } },
      reserved: { memoryBytes: 3 * GIB },
      reservedEstimated: true,
    });
    expect(of(POD)).toMatchObject({
      name: 'trainer-0',
      owner: 'vision',
      usage: { cpuCores: expect.closeTo(2), throttledPeriods: 4, throttledSeconds: expect.closeTo(0.2) },
      tasks: { main: { cpuCores: expect.closeTo(2) }, sandbox: { cpuCores: 0 } },
    });
    expect(of('12@n1')).toMatchObject({ jobId: '12', reserved: { cpuCores: 3, memoryBytes: GIB } });
    expect(of(C)).toMatchObject({ reserved: { cpuCores: 0.5 }, reservedEstimated: false, limits: { cpuCores: 0.5 } });
    expect(of(C).usage).toEqual({
      cpuCores: expect.closeTo(0.4),
      cpuUserCores: expect.closeTo(0.3),
      cpuSystemCores: expect.closeTo(0.1),
      throttledPeriods: 0,
      throttledSeconds: 0,
      memoryUsageBytes: 400 * MIB,
      memoryRssBytes: 300 * MIB,
      memoryCacheBytes: 100 * MIB,
      memorySwapBytes: 0,
      memoryMappedFileBytes: 0,
      memoryPeakBytes: 400 * MIB,
      memoryKernelBytes: version === 2 ? 0 : undefined,
      memoryWorkingSetBytes: 300 * MIB,
    });
    expect([70, 71, 72, 73].map(source.locate)).toEqual([
      { allocationId: POD, task: 'main', running: true },
      { allocationId: '12@n1', task: 'batch', running: true },
      undefined,
      undefined,
    ]);
    host.removeCgroup(cgroupPaths.slurm(12));
    await next();
    expect(source.locate(71)).toEqual({ allocationId: '12@n1', task: 'batch', running: false });
  });

  test('births are billed whole, and nothing else makes a spike', async () => {
    const host = new FixtureHost({ version });
    const reset = host.addCgroup(cgroupPaths.docker(A), { cpuCores: 1, cpuSeconds: 5000 });
    const { next } = await watchAllocations(host);
    reset.cpuSeconds = 0;
    host.addCgroup(cgroupPaths.docker(B), { cpuCores: 2 });
    host.addCgroup(cgroupPaths.docker(C), { cpuCores: 3, cpuSeconds: 1e6 });
    const cores = async () => {
      const { of } = await next();
      return [A, B, C].map((id) => of(id).usage.cpuCores?.toFixed(3));
    };
    expect(await cores()).toEqual([undefined, '2.000', undefined]);
    expect(await cores()).toEqual(['1.000', '2.000', '3.000']);
  });

  test('one allocation that replaces another is seen at once', async () => {
    const host = new FixtureHost({ version });
    host.addCgroup('/system.slice/cron.service');
    const { next } = await watchAllocations(host);
    host.removeCgroup('/system.slice/cron.service');
    host.addCgroup(cgroupPaths.docker(A));
    expect((await next()).samples.map(({ id }) => id)).toEqual([A]);
  });

  test('a limit above the cgroup is its limit, but not its reservation', async () => {
    const host = new FixtureHost({ version });
    host.addCgroup('/machine.slice', { memoryLimitBytes: GIB, cpuLimitCores: 4 });
    host.addCgroup(cgroupPaths.podman(A), { cpuLimitCores: 6 });
    const { of } = await (await watchAllocations(host)).next();
    expect(of(A).limits).toEqual({ cpuCores: 4, memoryBytes: GIB });
    expect(of(A).reserved).toEqual({ cpuCores: 6 });
  });
});

test('a host with no cgroups is quiet', async () => {
  const host = new FixtureHost();
  rmSync(host.sysRoot, { recursive: true });
  expect(await (await watchAllocations(host)).next()).toMatchObject({ samples: [], facts: [], problems: [] });
});

test('more allocations than a report holds make the list incomplete', async () => {
  const host = new FixtureHost();
  for (let at = 0; at <= 4096; at++)
    mkdirSync(`${host.sysRoot}/fs/cgroup/nomad/${fixtureUuid(at)}.web`, { recursive: true });
  const { samples, incomplete, problems } = await (await watchAllocations(host)).next();
  expect([samples.length, incomplete, problems[0].kind]).toEqual([4096, true, 'allocations-unknown']);
});

test('a file that is missing is unknown, not 0', async () => {
  const host = new FixtureHost();
  host.addCgroup(cgroupPaths.docker(A), { memoryBytes: MIB });
  for (const file of ['memory.peak', 'cpu.stat']) rmSync(join(host.sysRoot, 'fs/cgroup', cgroupPaths.docker(A), file));
  const { usage } = (await (await watchAllocations(host)).next()).of(A);
  expect([usage.memoryUsageBytes, usage.memoryPeakBytes, usage.cpuCores]).toEqual([MIB, undefined, undefined]);
});

test('on a hybrid host without cpuacct, CPU comes from the unified tree', async () => {
  const host = new FixtureHost({ version: 1 });
  host.addCgroup(`/docker/${A}`, { memoryBytes: MIB });
  rmSync(join(host.sysRoot, 'fs/cgroup/cpu,cpuacct'), { recursive: true });
  host.write(`sys/fs/cgroup/unified/docker/${A}/cpu.stat`, 'usage_usec 0\n');
  const { next } = await watchAllocations(host);
  host.write(`sys/fs/cgroup/unified/docker/${A}/cpu.stat`, 'usage_usec 5000000\n');
  expect((await next()).of(A).usage).toMatchObject({ cpuCores: 0.5, memoryUsageBytes: MIB });
});

test('a Slurm job that is only in the freezer is measured by its processes', async () => {
  const host = new FixtureHost({ version: 1 });
  const stat = (ticks) => `9 (a) b) R 1 1 1 0 -1 0 0 0 0 0 ${ticks} 20 0`;
  host.write('sys/fs/cgroup/freezer/slurm/uid_0/job_5/cgroup.procs', '9\n');
  host.write('proc/9/stat', stat('100 0 0 0'));
  const { next } = await watchAllocations(host);
  host.write('proc/9/stat', stat('500 100 400 100'));
  const { owner, usage } = (await next()).of('5@n1');
  expect([owner, usage.cpuCores, usage.cpuSystemCores, usage.memoryUsageBytes]).toEqual(['root', 1, 0.2, undefined]);
});

test('nested allocations count once, in use and in reservation', async () => {
  const host = new FixtureHost();
  const job = cgroupPaths.slurm(7);
  host.addCgroup(job, { cpuCores: 3, memoryBytes: 4 * GIB, cpuset: '0-3' });
  host.addCgroup(`${job}/step_0`, { cpuCores: 3, memoryBytes: 4 * GIB, pids: [50] });
  host.write('proc/50/status', 'Uid:\t1500\t1500\n');
  host.write('etc/passwd', 'ana:x:1500:1500::/home/ana:/bin/sh\n');
  host.addCgroup(`${job}/step_0/user/docker-${A}.scope`, { cpuCores: 2, memoryBytes: GIB, cpuLimitCores: 2 });
  host.nameContainer(A, 'inner', { owner: 'somebody-else' });
  const { of } = await (await watchAllocations(host)).next();
  const rest = { cpuCores: expect.closeTo(1), memoryUsageBytes: 3 * GIB, memoryPeakBytes: undefined };
  expect(of('7@n1')).toMatchObject({ usage: rest, tasks: { 0: rest }, reserved: { cpuCores: 4 }, owner: 'ana' });
  expect(of(A)).toMatchObject({ usage: { cpuCores: expect.closeTo(2) }, reserved: undefined, owner: 'ana' });
});

test("containers outside their pod's slice are added to it", async () => {
  const host = new FixtureHost();
  host.addCgroup(cgroupPaths.pod(POD), { cpuPriority: 39 });
  const slice = cgroupPaths.pod(POD).split('/').at(-1);
  for (const id of [A, B])
    host.addCgroup(`/system.slice/containerd.service/${slice}:cri-containerd:${id}`, { cpuCores: 1 });
  const pod = (await (await watchAllocations(host)).next()).of(POD);
  expect(pod.usage.cpuCores).toBeCloseTo(2);
  expect(Math.abs(pod.reserved.cpuCores - 1)).toBeLessThan(0.026);
});

test("a user's cgroup that is named after another's allocation adds nothing to it", async () => {
  const host = new FixtureHost();
  host.addCgroup(cgroupPaths.docker(A), { cpuCores: 1 });
  host.addCgroup(`/user.slice/user-1500.slice/user@1500.service/docker-${A}.scope`, { cpuCores: 5 });
  expect((await (await watchAllocations(host)).next()).of(A).usage.cpuCores).toBeCloseTo(1);
});

test('systemd units count only when chosen', async () => {
  const host = new FixtureHost();
  host.addCgroup('/system.slice/system-train.slice/train@big\\x2dmodel.service', {
    cpuCores: 1,
    memoryLimitBytes: GIB,
  });
  host.addCgroup('/system.slice/ssh.service');
  host.addCgroup('/system.slice/train.mount');
  expect((await (await watchAllocations(host)).next()).facts).toEqual([]);
  expect((await (await watchAllocations(host, { systemdUnit: ['train*'] })).next()).facts).toMatchObject([
    { id: 'train@big\\x2dmodel.service@n1', name: 'train@big-model.service', jobId: 'train@.service' },
  ]);
});

test('facts keep their identity until they change, and stay within bounds', async () => {
  const host = new FixtureHost();
  const labels = Object.fromEntries(Array.from({ length: 99 }, (_, at) => [`a${at}`, 'x'.repeat(5000)]));
  host.nameContainer(A, 'n'.repeat(5000), { ...labels, ['k'.repeat(400)]: '', team: 'speech' });
  host.addCgroup(cgroupPaths.docker(A));
  const { next } = await watchAllocations(host, { ownerLabel: 'team' });
  const [first] = (await next()).facts;
  expect([first.name.length, Object.keys(first.labels).length, first.labels.a0.length]).toEqual([1024, 64, 1024]);
  expect(first.owner).toBe('speech');
  host.addCgroup(cgroupPaths.docker(B));
  expect((await next([fixtureGpu(0)])).facts[0]).toBe(first);
});

test('a limit that no host could reach is none, and a job of many steps keeps all their use', async () => {
  const host = new FixtureHost();
  host.addCgroup(cgroupPaths.slurm(1), { memoryLimitBytes: 2 ** 60, cpuLimitCores: 1e7 });
  for (let step = 0; step < 260; step++) {
    host.write(`sys/fs/cgroup${cgroupPaths.slurm(1)}/step_${step}/memory.current`, '1');
  }
  const { limits, reserved, tasks } = (await (await watchAllocations(host)).next()).of('1@n1');
  expect([limits, reserved, Object.keys(tasks).length, tasks.others.memoryUsageBytes]).toEqual([
    undefined,
    undefined,
    257,
    4,
  ]);
});

test('a Slurm job that leaves one v1 hierarchy before another is not billed twice', async () => {
  const host = new FixtureHost({ version: 1 });
  const { next } = await watchAllocations(host);
  const job = host.addCgroup('/slurm/uid_0/job_5', { cpuCores: 1 });
  expect((await next()).of('5@n1').usage.cpuCores).toBeCloseTo(1);
  job.cpuCores = 0;
  rmSync(join(host.sysRoot, 'fs/cgroup/memory/slurm'), { recursive: true });
  expect((await next()).of('5@n1').usage.cpuCores).toBeUndefined();
});
