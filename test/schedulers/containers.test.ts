import { afterEach, beforeAll, expect, test } from '@jest/globals';
import { outcomeOf } from '../../aggregator/model/endings/ending.js';
import { MIB } from '../../common/units.js';
import { fixtureGpu } from '../support/fixture-allocations.js';
import { eventually } from '../support/wait.js';
import { AT_GATE, closeGate, EXPECTED, GATE, openGate, SCRIPTS } from './endings.js';
import { cpuSecondsOf, expectHeldMemory, observe, ROUNDING_SECONDS } from './observer.js';
import { inBox } from './systems/box.js';
import { installDocker, installPodman, startDocker, startPodman } from './systems/engines.js';
import { shell } from './systems/programs.js';
import { HOLD_MEMORY, SPIN } from './systems/workload.js';

const FLAGS = [
  '--cpus',
  '0.2',
  '-m',
  '128m',
  '-l',
  'com.docker.compose.project=shop',
  '-l',
  'com.docker.compose.service=api',
];
const GPUS = [fixtureGpu(0), fixtureGpu(1)];

inBox(import.meta.url, [installPodman, installDocker], () => {
  const engines = {};
  beforeAll(async () => {
    // The box's own /dev, with a stand-in card in it.
    await shell(`mkdir /run/dev; mount -t tmpfs tmpfs /run/dev; cp -a /dev/{null,zero,full,random,urandom,tty,ptmx,fd,kmsg} /run/dev
      mkdir /run/dev/{shm,pts}; mknod /run/dev/nvidia1 c 195 1; mount --move /run/dev /dev; mount -t devpts devpts /dev/pts`);
    Object.assign(engines, { podman: await startPodman(), docker: await startDocker() });
  });

  // A container that one test left behind would share the next one's card, and fail that test too.
  afterEach(async () => {
    for (const { cli } of Object.values(engines)) {
      for (const id of (await cli('ps', '-q')).split('\n').filter(Boolean)) await cli('kill', id);
    }
  });

  test('Podman without its socket gives names, devices and limits', async () => {
    const id = await engines.podman.runContainer(HOLD_MEMORY, '--name', 'plain', '--device', '/dev/nvidia1', ...FLAGS);
    const { read, doctor } = await observe({}, GPUS);
    await eventually(async () => {
      const { of, problems } = await read();
      expect(of(id)).toMatchObject({ name: 'plain', labels: {}, devices: [{ deviceId: GPUS[1].id }] });
      expect(problems).toEqual([]);
    });
    expect(await doctor()).toContainEqual(
      expect.objectContaining({ source: 'podman', remedy: expect.stringContaining('podman.socket') }),
    );
  });

  test.each([
    ['podman', '/libpod_parent/libpod-'],
    ['docker', '/docker/'],
  ])("%s: a container's facts and use are the engine's own", async (runtime, prefix) => {
    const { runContainer, cli, serve } = engines[runtime];
    await serve?.();
    const { read, expectCpu, source } = await observe({}, GPUS);
    const id = await runContainer(SPIN, '--name', 'web', '-l', 'owner=ana', '--device', '/dev/nvidia1', ...FLAGS);
    const [inspected] = JSON.parse(await cli('inspect', id));
    await eventually(async () => {
      const { of, problems } = await read();
      expect(of(id)).toMatchObject({
        runtime,
        name: 'web',
        namespace: 'shop',
        jobId: 'api',
        owner: 'ana',
        labels: inspected.Config.Labels,
        reserved: { cpuCores: inspected.HostConfig.NanoCpus / 1e9, memoryBytes: inspected.HostConfig.Memory },
        limits: { cpuCores: 0.2, memoryBytes: 128 * MIB },
        devices: [{ deviceId: GPUS[1].id, fraction: undefined }],
      });
      expect(Math.abs(of(id).startedMs - Date.parse(inspected.State.StartedAt))).toBeLessThan(60_000);
      expect(of(id).usage.throttledPeriods).toBeGreaterThan(0);
      expectHeldMemory(of(id).usage.memoryRssBytes);
      expect(problems).toEqual([]);
    });
    await eventually(async () => {
      const theirs = parseFloat(await cli('stats', '--no-stream', '--format', '{{.MemUsage}}', id));
      const ours = (await read()).of(id).usage.memoryWorkingSetBytes / (runtime === 'docker' ? MIB : 1e6);
      expect(Math.abs(ours - theirs)).toBeLessThan(1);
    });
    await expectCpu(prefix + id, ({ of }) => of(id).usage.cpuCores);
    expect(source.locate(inspected.State.Pid)).toEqual({ allocationId: id, task: '', running: true });

    await cli('restart', '-t', '0', id);
    const restarted = await read();
    expect((restarted.of(id).usage.cpuCores ?? 0) * restarted.spanSeconds).toBeLessThanOrEqual(
      cpuSecondsOf(prefix + id) + ROUNDING_SECONDS,
    );
    await cli('kill', id);
    await eventually(async () => expect((await read()).samples).toEqual([]));
  });

  test.each(['podman', 'docker'])(
    '%s: containers have their outcomes, even one that is removed as it ends',
    async (runtime) => {
      const { runContainer, cli } = engines[runtime];
      const { read, doctor } = await observe();
      // Podman 4.3 does not say OOMKilled, so a kill between two samples shows only in the kernel's log.
      expect((await doctor()).filter(({ source }) => source === 'oom-kills')).toEqual([]);
      closeGate();
      const names = new Map<string, string>();
      for (const [name, script] of [...SCRIPTS, ['removed', 'exit 4']]) {
        const flags = [
          '-m',
          '64m',
          '--memory-swap',
          '64m',
          '-v',
          `${GATE}:${GATE}`,
          ...(name === 'removed' ? ['--rm'] : []),
        ];
        names.set(await runContainer(`trap 'exit 143' TERM; ${AT_GATE}; ${script}`, '--name', name, ...flags), name);
      }
      await eventually(async () => expect((await read()).facts.filter(({ name }) => name)).toHaveLength(names.size));
      await cli('stop', 'stopped');
      openGate();
      const endings = {};
      await eventually(async () => {
        for (const news of (await read()).endings)
          endings[names.get(news.allocationId)] = { ...news.ending, outcome: outcomeOf(news) };
        expect(endings).toMatchObject({ ...EXPECTED, removed: { outcome: 'failed', exitCode: 4 } });
      });
    },
  );
});
