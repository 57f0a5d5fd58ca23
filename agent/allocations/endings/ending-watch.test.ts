import { appendFileSync, chmodSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { silentLogger } from '../../../common/log.js';
import { temporaryDir } from '../../../test/support/cleanup.js';
import { settingsFrom, watchAllocations } from '../../../test/support/fixture-allocations.js';
import { cgroupPaths, fixtureContainerId, FixtureHost } from '../../../test/support/fixture-host.js';
import { eventually } from '../../../test/support/wait.js';
import { checkAllocations } from '../index.js';

const CONTAINER = fixtureContainerId(1);
const JOB = cgroupPaths.slurm(41);

const killLine = (path: string, constraint = 'MEMCG') =>
  `6,9,9000000,-;oom-kill:constraint=CONSTRAINT_${constraint},nodemask=(null),cpuset=/,mems_allowed=0,oom_memcg=${path},task_memcg=${path},task=python,pid=7,uid=0\n`;

/** `news` gathers the endings of every read. */
async function watch(host: FixtureHost, given = {}, dataDir = undefined) {
  const kernelLog = join(host.root, 'kmsg');
  appendFileSync(kernelLog, '');
  const watching = await watchAllocations(host, given, {}, { kernelLog, dataDir });
  const news = [];
  async function next() {
    const reading = await watching.next();
    news.push(...reading.endings);
    return reading;
  }
  const told = (ending: object) =>
    eventually(async () => {
      await next();
      expect(news.at(-1)).toMatchObject(ending);
    });
  return { ...watching, next, news, told, log: (line: string) => appendFileSync(kernelLog, line) };
}

/** A host with job 41, of which scontrol says what `say` was last given. */
function slurmHost(first = {}) {
  const host = new FixtureHost();
  const scontrol = join(host.root, 'scontrol');
  host.write('scontrol', `#!/bin/sh\n[ $4 = node ] && echo ' State=IDLE' && exit\necho >>"$0.asked"\ncat "$0.job"`);
  chmodSync(scontrol, 0o755);
  const say = (given) => {
    const {
      state = 'RUNNING',
      exit = '0:0',
      restarts = 0,
      submit = 1699999990,
      nodes = 1,
      batchHost = 'n1',
    } = { ...first, ...given };
    host.write(
      'scontrol.job',
      `JobId=41 JobName=fit UserId=ana(1500) GroupId=lab(9) JobState=${state} Restarts=${restarts} BatchFlag=1 ExitCode=${exit} DerivedExitCode=0:0 SubmitTime=${submit} EligibleTime=${submit} StartTime=1700000000 EndTime=Unknown BatchHost=${batchHost} NumNodes=${nodes} Nodes=n1 CPU_IDs=0 Mem=100 GRES=\n`,
    );
  };
  say({});
  host.addCgroup(JOB, { cpuCores: 1 });
  const calls = () => (existsSync(`${scontrol}.asked`) ? readFileSync(`${scontrol}.asked`, 'utf8').length : 0);
  const open = async (dataDir = undefined) => {
    const watching = await watch(host, { scontrol }, dataDir);
    await eventually(async () => expect((await watching.next()).of('fit').submittedMs).toBe(1699999990_000));
    return watching;
  };
  return { host, scontrol, say, calls, open };
}

test('on v1, kills in the cgroups below are added up, and stay counted when those have gone', async () => {
  const host = new FixtureHost({ version: 1 });
  const control = (path: string, kills: number) =>
    host.write(
      `sys/fs/cgroup/memory${path}/memory.oom_control`,
      `oom_kill_disable 0\nunder_oom 0\noom_kill ${kills}\n`,
    );
  const job = '/slurm/uid_0/job_7';
  for (const path of [job, `${job}/step_0`, `${job}/step_0/task_0`, `${job}/step_1`]) {
    host.addCgroup(path);
    control(path, 0);
  }
  const { next } = await watch(host);
  expect((await next()).samples[0].oomKills).toBe(0);
  control(`${job}/step_0/task_0`, 2);
  await next();
  host.removeCgroup(`${job}/step_0`);
  control(`${job}/step_1`, 1);
  expect((await next()).samples[0].oomKills).toBe(3);
});

test('a kill that the cgroup and the log both show counts once, and the past of the log not at all', async () => {
  const host = new FixtureHost();
  host.addCgroup(JOB);
  host.addCgroup(cgroupPaths.slurm(4));
  host.write('kmsg', killLine(JOB).repeat(5));
  const { next, log } = await watch(host);
  expect((await next()).samples.map(({ oomKills }) => oomKills)).toEqual([undefined, undefined]);
  host.write(`sys/fs/cgroup${JOB}/memory.events`, 'max 9\noom 1\noom_kill 1\noom_group_kill 0\n');
  log(killLine(`/outer${JOB}/step_0`) + killLine('/user.slice', 'NONE'));
  const { samples, oomKills } = await next();
  expect(Object.fromEntries(samples.map((one) => [one.id, one.oomKills]))).toEqual({ '4@n1': undefined, '41@n1': 1 });
  expect(oomKills).toEqual([{ allocationId: '41@n1', isCgroupLimit: true }, { isCgroupLimit: false }]);
});

test.each([
  ['as it ended is its outcome', 0, { outcome: 'out-of-memory', source: 'kernel' }],
  ['that it outlived is only a count', 3, undefined],
])('with nobody to ask, a kill %s', async (_, samplesAfter, ending) => {
  const host = new FixtureHost();
  host.addCgroup(JOB);
  const { next, log, news } = await watch(host);
  await next();
  log(killLine(JOB));
  for (let sample = 0; sample < samplesAfter; sample++) await next();
  host.removeCgroup(JOB);
  await next();
  await next();
  expect([news.at(-1).oomKills, news.at(-1).ending?.outcome, news.at(-1).ending?.source]).toEqual([
    1,
    ending?.outcome,
    ending?.source,
  ]);
});

test('doctor warns of a kernel log that cannot be read', async () => {
  const { root, procRoot, sysRoot } = new FixtureHost();
  const context = { nodeName: 'n1', intervalMs: 10_000, procRoot, sysRoot, dataDir: undefined, log: silentLogger };
  const settings = { ...settingsFrom({}), kernelLog: join(root, 'absent') };
  expect(await checkAllocations(context, settings)).toContainEqual(
    expect.objectContaining({ source: 'oom-kills', outcome: 'warning', detail: expect.stringContaining('ENOENT') }),
  );
});

test('Slurm is asked again while a job is completing, and not after it has answered', async () => {
  const { host, say, calls, open } = slurmHost();
  const { next, told, news } = await open();
  say({ state: 'COMPLETING' });
  host.removeCgroup(JOB);
  await next();
  await eventually(() => expect(calls()).toBe(2));
  say({ state: 'FAILED', exit: '3:0' });
  await told({ allocationId: '41@n1', startedMs: 1700000000_000, ending: { outcome: 'failed', exitCode: 3 } });
  const asked = calls();
  for (let sample = 0; sample < 40; sample++) await next();
  expect([calls(), news.length]).toEqual([asked, 1]);
  expect(asked).toBeLessThanOrEqual(3);
});

test("only the first of a job's nodes asks, and it speaks for them all", async () => {
  const [first, other] = [slurmHost({ nodes: 2 }), slurmHost({ nodes: 2, batchHost: 'n0' })];
  const watching = [await first.open(), await other.open()];
  for (const { host, say } of [first, other]) {
    say({ state: 'TIMEOUT', exit: '0:15' });
    host.removeCgroup(JOB);
  }
  for (let sample = 0; sample < 5; sample++) await watching[1].next();
  await watching[0].told({ ending: { outcome: 'timeout', signal: 15, exitCode: undefined, wholeJob: true } });
  expect([first.calls(), other.calls(), watching[1].news]).toEqual([2, 1, []]);
});

test("a run that was requeued does not get the next run's outcome", async () => {
  const { host, say, open } = slurmHost();
  const { told } = await open();
  say({ state: 'COMPLETED', restarts: 1, submit: 1700000050 });
  host.removeCgroup(JOB);
  await told({ ending: { outcome: 'unknown', reason: 'requeued' } });
});

test('what ended while the agent was stopped is asked about when it starts', async () => {
  const { host, scontrol, say, open } = slurmHost();
  const dataDir = temporaryDir();
  await (await open(dataDir)).source.stop();
  say({ state: 'CANCELLED' });
  host.removeCgroup(JOB);
  const { told } = await watch(host, { scontrol }, dataDir);
  await told({ allocationId: '41@n1', ending: { outcome: 'cancelled', exitCode: undefined } });
});

test('a start that only the cgroup showed outlasts a restart of the agent, and not one of the host', async () => {
  const [host, dataDir, given] = [new FixtureHost(), temporaryDir(), { systemdUnit: ['train'] }];
  host.write('proc/sys/kernel/random/boot_id', 'first\n');
  const startOf = async ({ next, source }) => {
    const { startedMs } = (await next()).facts[0];
    await source.stop();
    return startedMs;
  };
  const first = await watch(host, given, dataDir);
  host.addCgroup('/system.slice/train.service');
  const startedMs = await startOf(first);
  expect(startedMs).toBeGreaterThan(0);
  expect(await startOf(await watch(host, given, dataDir))).toBe(startedMs);
  host.write('proc/sys/kernel/random/boot_id', 'second\n');
  expect(await startOf(await watch(host, given, dataDir))).toBeUndefined();
});

test.each(['{', '{"version":1,"runs":[null]}', '{"version":2}'])(
  'a saved list of %s does not stop the agent',
  async (text) => {
    const dataDir = temporaryDir();
    writeFileSync(join(dataDir, 'allocations.json'), text);
    const { open } = slurmHost();
    expect((await open(dataDir)).news).toEqual([]);
    expect(readFileSync(join(dataDir, 'allocations.json'), 'utf8')).toContain('41@n1');
  },
);

test.each([
  [{ ExitCode: 0, OOMKilled: true }, {}, 'completed'],
  [{ ExitCode: 137, OOMKilled: true }, {}, 'out-of-memory'],
  [{ ExitCode: 137 }, { HasBeenManuallyStopped: true }, 'cancelled'],
  [{ ExitCode: 2 }, {}, 'failed'],
])('a container whose files say %j and %j is %s', async (state, more, outcome) => {
  const host = new FixtureHost();
  const describe = (State: object, rest = {}) =>
    host.write(
      `var/lib/docker/containers/${CONTAINER}/config.v2.json`,
      JSON.stringify({ Name: '/web', State: { StartedAt: '2026-03-01T10:00:00.123456789Z', ...State }, ...rest }),
    );
  describe({ Running: true, ExitCode: 0 });
  host.addCgroup(cgroupPaths.docker(CONTAINER));
  const { next, told, news } = await watch(host);
  await eventually(async () => (await next()).of('web'));
  host.removeCgroup(cgroupPaths.docker(CONTAINER));
  await next();
  expect(news).toEqual([]);
  describe(state, more);
  await told({ ending: { outcome, exitCode: state.ExitCode } });
});
