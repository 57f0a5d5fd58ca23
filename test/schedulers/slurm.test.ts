import { beforeAll, expect, test } from '@jest/globals';
import { MIB } from '../../common/units.js';
import { fakeNvidiaSmi } from '../support/fake-tools.js';
import { fixtureGpu } from '../support/fixture-allocations.js';
import { eventually, waitFor } from '../support/wait.js';
import { expectHeldMemory, observe, startPoolstat } from './observer.js';
import { inBox } from './systems/box.js';
import { run } from './systems/programs.js';
import { installSlurm, startSlurm } from './systems/slurm.js';
import { WORK } from './systems/workload.js';

const GPUS = [fixtureGpu(0), fixtureGpu(1)];
const FORGED = 'env SLURM_JOB_USER=eve SLURM_JOB_ACCOUNT=free SLURM_JOB_GPUS=';

inBox(import.meta.url, [installSlurm], () => {
  let slurm, watcher, train;
  const jobQueries = async () =>
    Number(/REQUEST_JOB_INFO_SINGLE .*?count:(\d+)/.exec(await run('sdiag', []))?.[1] ?? 0);

  beforeAll(async () => {
    slurm = await startSlurm();
    watcher = await observe({}, GPUS);
  });

  test('an idle node gives its capacity', () =>
    eventually(async () =>
      expect(await watcher.read()).toMatchObject({
        samples: [],
        problems: [],
        scheduling: { schedulable: { cpuCores: 2, memoryBytes: 2000 * MIB }, unschedulableReason: '' },
      }),
    ));

  test("jobs have the controller's facts, whatever their environment says, at one question each", async () => {
    // At the usual pace, as an idle job is asked about again at every tenth refresh.
    const watcher = await observe({ runtimeRefreshMs: '30s' }, GPUS);
    const flags = ['--uid', 'daemon', '-J', 'train big', '-A', 'physics', '--mem', '200', '--gres', 'gpu:1'];
    train = await slurm.sbatch(`exec ${FORGED} busybox sh -c '${WORK}'`, ...flags);
    const array = await slurm.sbatch('sleep 600', '-J', 'sweep', '--array', '1-2', '--mem', '100', '--gres', 'gpu:1');
    await eventually(async () => {
      const { of, facts, problems } = await watcher.read();
      expect(of(`${train}@node1`)).toMatchObject({
        name: 'train big',
        jobId: train,
        owner: 'daemon',
        namespace: 'physics',
        queue: 'debug',
        reserved: { cpuCores: 1, memoryBytes: 200 * MIB },
        reservedEstimated: false,
        limits: { memoryBytes: 200 * MIB },
        devices: [{ deviceId: GPUS[0].id }],
      });
      expect(of('sweep')).toMatchObject({
        jobId: `${array}_1`,
        owner: 'root',
        labels: { 'slurm/array-job-id': array, 'slurm/array-task-id': '1' },
        reservedEstimated: false,
        devices: [{ deviceId: GPUS[1].id }],
      });
      expectHeldMemory(of('train big').usage.memoryRssBytes);
      expectHeldMemory(of('train big').tasks.batch.memoryRssBytes);
      expect([facts.length, problems]).toEqual([2, []]);
    });
    await watcher.expectCpu(`/slurm_node1/uid_1/job_${train}`, ({ of }) => of('train big').usage.cpuCores);
    expect(await jobQueries()).toBe(2);

    const { facts } = await watcher.read();
    const node = await run('scontrol', ['show', 'node']);
    const sum = (key) => facts.reduce((total, { reserved }) => total + reserved[key], 0);
    expect(node).toContain(`CPUAlloc=${sum('cpuCores')} `);
    expect(node).toContain(`AllocMem=${sum('memoryBytes') / MIB} `);
    const startSeconds = await run('squeue', ['-h', '-j', train, '-o', '%S'], { env: { SLURM_TIME_FORMAT: '%s' } });
    expect(facts.find(({ jobId }) => jobId === train).startedMs).toBe(Number(startSeconds) * 1000);

    // The last task runs under the array's own id.
    await run('scancel', [`${array}_1`]);
    await eventually(async () => {
      const { of } = await watcher.read();
      expect(of(`${array}@node1`)).toMatchObject({
        jobId: `${array}_2`,
        reserved: { memoryBytes: 100 * MIB },
        reservedEstimated: false,
      });
    });
    await run('scancel', [array]);
  });

  test("a job's name cannot pass for its user, account or share", async () => {
    const name = 'x UserId=eve(9) GroupId=e(9) Account=free QOS=x Nodes=node1 CPU_IDs=0 Mem=1 GRES=';
    const id = await slurm.sbatch(
      'sleep 600',
      '--uid',
      'daemon',
      '-J',
      name,
      '-A',
      'physics',
      '--mem',
      '300',
      '--gres',
      'gpu:1',
    );
    await eventually(async () =>
      expect((await watcher.read()).of(`${id}@node1`)).toMatchObject({
        name: 'x',
        owner: 'daemon',
        namespace: '',
        reserved: { cpuCores: 1, memoryBytes: 300 * MIB },
        devices: [{ deviceId: GPUS[1].id }],
      }),
    );
    await run('scancel', [id]);
  });

  test('a suspended job keeps what Slurm still counts as taken: its memory and its GPU, but no core', async () => {
    for (const [command, suspended, cores] of [
      ['suspend', true, 0],
      ['resume', undefined, 1],
    ]) {
      await run('scontrol', [command, train]);
      await eventually(async () => {
        const job = (await watcher.read()).of('train big');
        expect(job).toMatchObject({
          suspended,
          reserved: { cpuCores: cores, memoryBytes: 200 * MIB },
          devices: [{ deviceId: GPUS[0].id }],
        });
        const node = await run('scontrol', ['-d', 'show', 'node']);
        for (const taken of [`CPUAlloc=${cores} `, 'AllocMem=200 ', 'GresUsed=gpu:1']) expect(node).toContain(taken);
      });
    }
  });

  test("a drain makes the node's free device unavailable, until it ends", async () => {
    const { nextNode, poolstat } = await startPoolstat(['--nvidia-smi', fakeNvidiaSmi([{}, {}]).path]);
    for (const [state, reason, counts] of [
      ['drain', 'drained', { total: 2, allocated: 1, unavailable: 1, free: 0 }],
      ['resume', '', { total: 2, allocated: 1, unavailable: 0, free: 1 }],
    ]) {
      await run('scontrol', ['update', 'nodename=node1', `state=${state}`, ...(reason ? ['reason=fan 2 [rear]'] : [])]);
      await eventually(async () => {
        const { node } = await nextNode();
        expect(node).toMatchObject({ unschedulableReason: reason, devices: counts });
        expect(node.unschedulableMessage).toBe(reason ? 'fan 2 [rear]' : undefined);
        const { events } = JSON.parse(await poolstat('events', '--category', 'node', '--format', 'json'));
        expect(events.map(({ kind, message, endMs }) => [kind, message, Boolean(endMs)])).toEqual([
          ['node-drained', 'node1 takes no new work (drained): fan 2 [rear]', !reason],
        ]);
        expect(JSON.parse(await poolstat('pools', '--format', 'json')).pools[0].devices).toMatchObject(counts);
      });
    }
  });

  test('with the controller down, use flows, known facts stay, and the kernel still names the user', async () => {
    await slurm.controller.stop('SIGKILL');
    const { of, problems } = await waitFor('the problem', async () => {
      const reading = await watcher.read();
      return reading.problems.length > 0 && reading;
    });
    expect(problems).toEqual([
      { source: 'slurm', message: expect.stringContaining('Unable to contact slurm controller') },
    ]);
    expect(of('train big')).toMatchObject({ namespace: 'physics', reservedEstimated: false });
    expectHeldMemory(of('train big').usage.memoryRssBytes);

    const fresh = await observe({}, GPUS);
    await eventually(async () =>
      expect((await fresh.read()).of(`${train}@node1`)).toMatchObject({
        owner: 'daemon',
        reserved: { cpuCores: 1, memoryBytes: 200 * MIB },
        reservedEstimated: true,
      }),
    );
  });
});
