import { describe, expect, test } from '@jest/globals';
import { WaitingJob } from '../../../../proto/generated/poolstat/v1/schedulers.js';
import { LAYOUTS, podGroupCounts, volcanoMetrics } from '../../../../test/support/fixture-volcano.js';
import { latencyOf } from '../latency.js';
import { fromRows, toRows } from '../rows.js';
import { readMetricsText } from '../sources/metrics/source.js';
import { mergeParts } from './merge.js';
import { advance } from './progress.js';

/** Polls pages, by address, every 10 s. Undefined is an address that is down. */
function scheduler() {
  const memories = new Map();
  let [atMs, leader] = [0, ''];
  return async (pages: Record<string, string | undefined>, objects?: object) => {
    atMs += 10_000;
    const parts = [];
    for (const [name, text] of Object.entries(pages)) {
      const observation = text && (await readMetricsText(text, name));
      const part = {
        source: { listsObjects: false, isScheduler: true },
        state: { name, status: text ? 'ok' : 'down', message: '' },
        memory: memories.get(name),
        ...(observation && { observation, ...advance(observation, atMs, memories.get(name)) }),
      };
      memories.set(name, part.memory && JSON.parse(JSON.stringify(part.memory)));
      parts.push(part);
    }
    if (objects) parts.push({ source: { listsObjects: true }, state: { status: 'ok' }, observation: objects });
    const record = mergeParts(parts, parts[0].memory?.kind, leader);
    leader = record.leader;
    const { latencies, podsPerMinute, jobsPerMinute } = fromRows(toRows(record));
    const latency = (name: string) => latencyOf(latencies.filter(({ measure, phase }) => (phase || measure) === name));
    return { ...record, podsPerMinute, jobsPerMinute, latency };
  };
}

describe('synthetic Volcano metrics', () => {
  const [lower, upper] = [12, 13].map((at) => LAYOUTS['1.15'].task[at] / 1000);
  test.each([
    ['1.9', 0.96, 0.00192, undefined],
    ['1.12', 0.96, 0.0025, undefined],
    ['1.15', (lower + upper) / 2, (LAYOUTS['1.15'].action[1] + LAYOUTS['1.15'].action[2]) / 2000, 0.01],
  ] as const)('layout %s', async (layout, podP50, allocateP50, attemptMean) => {
    const poll = scheduler();
    expect(await poll({ a: volcanoMetrics(layout, { cycles: 100, pods: 40 }) })).toMatchObject({
      podsScheduled: undefined,
    });
    const record = await poll({ a: volcanoMetrics(layout, { cycles: 110, pods: 45 }) });
    expect(record).toMatchObject({
      kind: 'volcano',
      instances: 1,
      leaderCpuCores: 0.25,
      podsPerMinute: 30,
      jobsPerMinute: 0,
    });
    expect(record.latency('pod')).toMatchObject({ count: 5, mean: 1, p50: expect.closeTo(podP50, 6) });
    expect(record.latency('cycle')).toMatchObject({ count: 10, mean: 0.03 });
    expect(record.latency('action/allocate')).toMatchObject({ mean: 0.002, p50: expect.closeTo(allocateP50, 8) });
    expect(record.latency('attempt').mean).toBe(attemptMean);
    expect(record.latency('job').count).toBe(0);
  });

  test('a change of leader, a restart and a missed poll cause no spike', async () => {
    const poll = scheduler();
    const at = (cycles, pods, startedSeconds = 1000) => volcanoMetrics('1.12', { cycles, pods, startedSeconds });
    await poll({ a: at(0, 0), b: at(900, 500) });
    expect(await poll({ a: at(0, 0), b: at(910, 505) })).toMatchObject({
      instances: 2,
      leader: 'b',
      leaderMemoryBytes: 2e8,
      podsPerMinute: 30,
    });
    expect(await poll({ a: at(9, 5), b: undefined })).toMatchObject({ instances: 1, leader: 'a', podsPerMinute: 30 });
    expect(await poll({ a: at(19, 10), b: at(0, 0, 2000) })).toMatchObject({ leader: 'a', podsPerMinute: 30 });
    expect(await poll({ a: undefined, b: undefined })).toMatchObject({ instances: 0, podsPerMinute: undefined });
    expect(await poll({ a: at(39, 20), b: at(0, 0, 2000) })).toMatchObject({ podsPerMinute: 30 });
    // A restart that has already passed the old totals shows only in the start time.
    expect(await poll({ a: at(40, 25, 3000) })).toMatchObject({ podsScheduled: { count: 25 } });
  });

  test('an address that leads to two replicas in turn does not count their totals again', async () => {
    const poll = scheduler();
    const pages = [1000, 500].map((startedSeconds) =>
      volcanoMetrics('1.12', { cycles: 9, pods: startedSeconds, startedSeconds }),
    );
    for (const at of [0, 1, 0, 1]) expect((await poll({ a: pages[at] })).podsScheduled).toBeUndefined();
  });

  test("the controller gives the queues' counts and is no instance; devices are in thousandths", async () => {
    const gauges = (queue, allocated, deserved) => [
      `volcano_queue_allocated_scalar_resources{queue_name="${queue}",resource="nvidia.com/gpu"} ${allocated}`,
      `volcano_queue_deserved_scalar_resources{queue_name="${queue}",resource="nvidia.com/gpu"} ${deserved}`,
      `volcano_queue_overused{queue_name="${queue}"} 1`,
    ];
    const record = await scheduler()({
      a: volcanoMetrics('1.12', { cycles: 5, more: [...gauges('research', 6000, 4000), ...gauges('unused', 0, 0)] }),
      controller: podGroupCounts('research', { pending: 1, inqueue: 2, running: 3, unknown: 0, completed: 50 }).join(
        '\n',
      ),
    });
    expect(record).toMatchObject({
      instances: 1,
      backlog: { pendingJobs: 1, queuedJobs: 2, runningJobs: 3, pendingPods: undefined },
      queues: [
        { name: 'research', backlog: { queuedJobs: 2 }, allocatedDevices: 6, sharePercent: 150, overShare: true },
        { name: 'unused', overShare: false },
      ],
    });
  });

  test('retries are consecutive, and a job counts when its gang is ready', async () => {
    const poll = scheduler();
    const at = (cycles, retries, waitMs) => {
      const wait = `volcano_e2e_job_scheduling_duration{job_name="llm",job_namespace="ml",queue="q"} ${waitMs}`;
      return {
        a: volcanoMetrics('1.9', { cycles, more: [`volcano_job_retry_counts{job_id="llm"} ${retries}`, wait] }),
      };
    };
    await poll(at(10, 5, 100));
    expect(await poll(at(20, 15, 9000))).toMatchObject({
      jobsPerMinute: 0,
      waitingJobs: [{ namespace: 'ml', queue: 'q', retries: 15 }],
    });
    await poll(at(30, 17, 300_000));
    const ready = await poll(at(40, 17, 300_000));
    expect(ready).toMatchObject({ jobsScheduled: { count: 1 }, waitingJobs: [] });
    expect(ready.latency('job').mean).toBe(300);
    expect(await poll(at(50, 20, 300_000))).toMatchObject({ jobsPerMinute: 0, waitingJobs: [{ retries: 3 }] });

    const listed = (...namespaces) => ({
      waitingJobs: namespaces.map((namespace) => WaitingJob.create({ name: 'llm', namespace })),
    });
    expect((await poll(at(60, 30, 0), listed('ml'))).waitingJobs).toMatchObject([{ retries: 13 }]);
    expect((await poll(at(70, 50, 0), listed('ml', 'cv'))).waitingJobs).toMatchObject([
      { retries: undefined },
      { retries: undefined },
    ]);
  });
});

test("Slurm's pages are one controller, and its midnight reset counts the new totals", async () => {
  const poll = scheduler();
  const at = (started, cycles) => ({
    'http://c/metrics/jobs': 'slurm_jobs_pending 5\nslurm_jobs_hold 2\nslurm_jobs_running 7',
    'http://c/metrics/scheduler': `slurm_sdiag_jobs_started ${started}\nslurm_schedule_cycle_cnt ${cycles}\nslurm_schedule_cycle_tot ${cycles * 1500}`,
  });
  await poll(at(9000, 4000));
  const record = await poll(at(2, 4));
  expect(record).toMatchObject({
    instances: 1,
    jobsPerMinute: 12,
    podsPerMinute: undefined,
    backlog: { pendingJobs: 2, queuedJobs: 3 },
  });
  expect(record.latency('main')).toMatchObject({ count: 4, mean: 0.0015, p50: undefined });
});

test("Nomad's gauges are read with a host's name in them", async () => {
  const gauges = { job_status_pending: 3, job_status_running: 1, blocked_evals_total_blocked: 2 };
  const text = Object.entries(gauges)
    .map(([name, value]) => `nomad_host_1_nomad_${name} ${value}\r\n`)
    .join('');
  expect((await scheduler()({ a: text })).backlog).toMatchObject({ pendingJobs: 1, queuedJobs: 2, runningJobs: 1 });
});

test('metrics text may have escapes, timestamps, exemplars and values that are no numbers', async () => {
  const { queues } = await readMetricsText(
    String.raw`volcano_queue_pod_group_pending_count{queue_name="a \"b\", c} \\",} 1e1 1700000000000
      volcano_queue_pod_group_running_count{ queue_name = "a \"b\", c} \\" } 4 # {trace="x"} 1
      volcano_queue_pod_group_inqueue_count{queue_name="a \"b\", c} \\"} NaN`,
    'a',
  );
  expect(queues).toMatchObject([
    { name: 'a "b", c} \\', backlog: { pendingJobs: 10, runningJobs: 4, queuedJobs: undefined } },
  ]);
});

test('queues that do not fit are counted', async () => {
  const queues = Array.from({ length: 503 }, (_, at) => ({ name: `q${at}` }));
  const record = await scheduler()({ a: undefined }, { queues });
  expect([record.queues.length, record.queuesLeftOut]).toEqual([500, 3]);
});

test('latencies that do not fit are counted', () => {
  const phase = (at: number) => ({ measure: 'phase', phase: `p${at}`, boundsSeconds: [], counts: [1], sumSeconds: 1 });
  const progress = { work: 1, latencies: Array.from({ length: 203 }, (_, at) => phase(at)) };
  const part = {
    source: { listsObjects: false, isScheduler: true },
    state: { status: 'ok' },
    observation: {},
    progress,
  };
  const record = mergeParts([part], 'volcano', '');
  expect([record.latencies.length, record.latenciesLeftOut]).toEqual([200, 3]);
});
