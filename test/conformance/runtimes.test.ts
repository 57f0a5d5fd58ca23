import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { describeContainer } from '../../agent/allocations/runtimes/container-engine.js';
import { cgroupIdOf, describePod } from '../../agent/allocations/runtimes/kubernetes/objects.js';
import { parseJob } from '../../agent/allocations/runtimes/slurm/job.js';
import { parseNode } from '../../agent/allocations/runtimes/slurm/node.js';
import { formatBytes, MIB } from '../../common/units.js';
import { watchAllocations } from '../support/fixture-allocations.js';
import { FixtureHost } from '../support/fixture-host.js';
import { serveJson } from '../support/http-server.js';
import { eventually } from '../support/wait.js';

const captures = process.env.POOLSTAT_CAPTURES;
const text = (file: string) => readFileSync(join(captures, file), 'utf8');
const json = (file: string) => JSON.parse(text(file));

(captures ? describe : describe.skip)("real runtimes' outputs (POOLSTAT_CAPTURES)", () => {
  test("Nomad's API and cgroups give the Allocated Resources of its node status", async () => {
    const node = json('nomad/node.json');
    const allocations = json('nomad/node-allocations.json');
    const { url } = await serveJson({
      '/v1/nodes': [{ ...node, Name: 'n1' }],
      [`/v1/node/${node.ID}`]: node,
      [`/v1/node/${node.ID}/allocations`]: allocations,
    });
    const host = new FixtureHost({ version: 1 });
    const files = json('nomad/cgroup-files.json');
    for (const [path, content] of Object.entries<string>(files)) host.write(`sys/fs/cgroup/${path}`, content);
    const estimates = (await (await watchAllocations(host)).next()).facts;
    const { next } = await watchAllocations(host, { nomadAddress: url });
    await eventually(async () => {
      const { facts, scheduling, of } = await next();
      const cell = (key, format = formatBytes) =>
        `${format(facts.reduce((sum, { reserved }) => sum + reserved[key], 0))}/${format(scheduling.schedulable[key])}`;
      const row = `${cell('cpuMhz', String)} MHz  ${cell('memoryBytes')}  ${cell('diskBytes')}  ${facts.length}`;
      expect(text('nomad/node-status.txt')).toContain(row);
      for (const { id, reserved } of estimates) {
        expect(of(id).reserved).toMatchObject({ cpuMhz: reserved.cpuMhz, memoryBytes: reserved.memoryBytes });
      }
      const web = of('demo.web[0]');
      expect(web.tasks.server.memoryUsageBytes).toBe(
        Number(files[`memory/nomad/${web.id}.server/memory.usage_in_bytes`]),
      );
      expect([Object.keys(web.tasks).sort(), web.tasks.server.memorySwapBytes]).toEqual([['log.shipper', 'server'], 0]);
    });
  });

  test("scontrol's lines say what squeue's JSON says", () => {
    const running = json('slurm/squeue.json').jobs.filter(({ job_state }) => job_state === 'RUNNING');
    expect(running).toHaveLength(2);
    for (const job of running) {
      expect(parseJob(text('slurm/scontrol-show-job.txt'), String(job.job_id), 'node1')).toMatchObject({
        name: job.name,
        jobId: job.array_job_id ? `${job.array_job_id}_${job.array_task_id}` : String(job.job_id),
        user: job.user_name,
        namespace: job.account || undefined,
        queue: job.partition,
        reserved: { cpuCores: job.cpus, memoryBytes: job.memory_per_node * MIB },
        gres: [{ name: 'gpu', index: Number(/IDX:(\d)/.exec(job.gres_detail[0])[1]) }],
      });
    }
    expect(parseNode(text('slurm/scontrol-show-node.txt')).scheduling.schedulable).toEqual({
      cpuCores: 2,
      memoryBytes: 2000 * MIB,
    });
  });

  test('pods have their requests, and a static one the id of its cgroup', () => {
    const rows = json('kubernetes/pods.json').items.map((pod) => {
      const { jobId, reserved } = describePod(pod);
      return [jobId, reserved.cpuCores, reserved.memoryBytes / MIB, cgroupIdOf(pod).length];
    });
    expect(rows).toEqual([
      ['Pod/burst', 0.25, 32, 36],
      ['Pod/gpu', 0, 0, 36],
      ['Pod/guaranteed', 0.1, 48, 36],
      ['Pod/static-node1', 0, 0, 32],
    ]);
  });

  test("Podman's inspection gives a name and a start", () => {
    const [inspection] = json('podman/inspect.json');
    expect(describeContainer(inspection, undefined)).toMatchObject({
      name: 'web',
      devices: [],
      startedMs: expect.any(Number),
    });
  });
});
