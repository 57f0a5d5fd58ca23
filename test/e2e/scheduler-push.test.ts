import { beforeAll, expect, test } from '@jest/globals';
import { UNRESTRICTED } from '../../aggregator/core/permissions.js';
import { pushSchedulerRecords } from '../../aggregator/features/schedulers/push.js';
import { getSchedulerSummary, listWaitingJobs } from '../../aggregator/features/schedulers/queries.js';
import {
  GetSchedulerSummaryRequest,
  ListWaitingJobsRequest,
  SchedulerServiceDefinition as Service,
} from '../../proto/generated/poolstat/v1/schedulers.js';
import { report, startLab } from '../support/lab.js';
import { runProgram } from '../support/processes.js';
import { eventually } from '../support/wait.js';

const MINUTE = 60_000;
const NOW = Date.UTC(2026, 10, 3, 12);
let lab: Awaited<ReturnType<typeof startLab>>;

beforeAll(async () => {
  lab = await startLab(NOW, { schedulerIntervalMs: 200 });
});

const push = (pool: string, records: object[]) =>
  lab.client.call(Service, 'pushSchedulerRecords', {
    pool,
    records: records.map((record) => ({ scheduler: 'own', timeMs: lab.nowMs, intervalMs: MINUTE, ...record })),
  });
const summary = (pool: string, more = {}) => lab.client.call(Service, 'getSchedulerSummary', { pool, ...more });
const pods = (counts: number[], sumSeconds: number, boundsSeconds = [1, 10]) => [
  { measure: 'pod', boundsSeconds, counts, sumSeconds },
];

test('a percentile over a range comes from the added buckets, and a repeated push counts once', async () => {
  const records = [
    { timeMs: NOW - 90 * MINUTE, latencies: pods([0, 0, 100], 5000), podsScheduled: { count: 100 } },
    { timeMs: NOW - MINUTE, latencies: pods([90, 0, 0], 45), podsScheduled: { count: 90 } },
    {
      latencies: pods([0, 10, 0], 55),
      podsScheduled: { count: 10 },
      instances: 2,
      backlog: { pendingJobs: 1, queuedJobs: 2, runningJobs: 8, unknownJobs: 1, pendingPods: 7 },
    },
  ];
  expect(await push('sums', records)).toEqual({ stored: 3, skipped: 0 });
  expect(await push('sums', records)).toEqual({ stored: 0, skipped: 3 });

  expect(await summary('sums')).toMatchObject({
    ...{ instances: 2, totalJobs: 12, pendingPods: 7, queuingPercent: 25, podsPerMinute: 50, jobsPerMinute: undefined },
    podLatencySeconds: { count: 100, mean: 1, p90: 1, p99: 9.1, aboveTop: [] },
    jobLatencySeconds: { count: undefined, p50: undefined },
  });
  expect((await summary('sums', { sinceMs: NOW - 24 * 60 * MINUTE })).podLatencySeconds).toMatchObject({
    ...{ count: 200, p50: 10, p99: 10, aboveTop: ['p90', 'p99'] },
  });
  const history = await lab.client.call(Service, 'getSchedulerHistory', { pool: 'sums' });
  expect(history.series.find(({ name }) => name === 'podsPerMinute').points).toMatchObject([
    { timeMs: NOW - 2 * MINUTE, mean: 90 },
    { timeMs: NOW - MINUTE, mean: 10 },
  ]);
  expect(history.heatMaps).toMatchObject([
    { measure: 'pod', boundsSeconds: [1, 10], columns: [{ counts: [90, 0, 0] }, { counts: [0, 10, 0] }] },
  ]);
});

test('histograms with other bounds count in the mean only', async () => {
  await push('mixed', [{ latencies: pods([4, 0, 0], 2) }, { scheduler: 'other', latencies: pods([1, 0], 8, [20]) }]);
  expect((await summary('mixed')).podLatencySeconds).toMatchObject({ count: 5, mean: 2, p50: 0.5, countLeftOut: 1 });
  expect((await summary('mixed', { scheduler: 'other' })).podLatencySeconds).toMatchObject({ count: 1, p50: 10 });
});

test("a queue's trend is 0 while it is not listed", async () => {
  const backlog = { queuedJobs: 6, runningJobs: 0 };
  await push('trend', [
    { timeMs: NOW - 1.5 * MINUTE, backlog, queues: [{ name: '__proto__', backlog }] },
    ...[NOW - MINUTE, NOW].map((timeMs) => ({ timeMs, backlog: { queuedJobs: 0, runningJobs: 0 } })),
  ]);
  const { series } = await lab.client.call(Service, 'getSchedulerHistory', { pool: 'trend', queue: '__proto__' });
  expect(series.find(({ name }) => name === 'queuedJobs').points).toMatchObject([{ mean: 3 }, { mean: 0 }]);
});

test("waiting jobs are held against the pool's own devices, for those who may see them", async () => {
  const ids = ['a', 'b'];
  const facts = { devices: ids.map((id) => ({ id, vendor: 'ascend', model: '910B3' })) };
  const sample = { devices: ids.map((id) => ({ id, health: 'ok' })) };
  for (const node of ['n1', 'n2'])
    await lab.send(node, [report(NOW - 10_000, NOW, { facts, sample })], { pool: 'npus' });
  expect(await summary('npus')).toMatchObject({
    instances: undefined,
    devices: { free: 4 },
    deviceAllocationPercent: 0,
  });

  const waitingJobs = [5, 4, 2].map((devicesEach, at) => ({
    ...{
      id: `j${at}`,
      name: `j${at}`,
      namespace: `team${at}`,
      submittedMs: NOW - devicesEach * MINUTE,
      retries: 1 + at,
    },
    ...{ asks: [{ parts: 1, devicesEach }], reason: 'over \x1b[2Jquota' },
  }));
  await push('npus', [{ waitingJobs, instances: 1 }]);
  const cli = async (...words: string[]) =>
    (await runProgram('cli', ['--address', lab.grpc, ...words, '--pool', 'npus'])).stdout;
  const [queue, table] = await Promise.all([cli('queue'), cli('scheduler')]);
  expect(queue).toMatch(
    /j0.*5m.*too-few \(4 free\).*\nj1.*scattered \(4 free, at most 2 a node\).*\nj2.*room \(4 free\)/,
  );
  expect(queue).not.toContain('\x1b');
  expect(table).toMatch(/4 in all: 0 allocated, 4 free[^]*Most retried jobs\n.*\nj2 /);

  const { context } = lab.aggregator;
  const as = (more: object) => ({ caller: { ...UNRESTRICTED, ...more } });
  const team = as({ roles: ['job-read'], namespaces: ['team1'] });
  const { jobs } = await listWaitingJobs(context, ListWaitingJobsRequest.create({ pool: 'npus' }), team);
  expect(jobs).toMatchObject([{ job: { id: 'j1' } }]);
  const request = GetSchedulerSummaryRequest.create({ pool: 'npus' });
  expect((await getSchedulerSummary(context, request, as({ roles: ['node-read'] }))).retriedJobs).toEqual([]);
  for (const limit of [{ pools: ['other'] }, { node: 'n1' }]) {
    await expect(pushSchedulerRecords(context, { pool: 'npus', records: [] }, as(limit))).rejects.toMatchObject({
      code: 'denied',
    });
  }
});

test.each([
  [{ scheduler: 'a b' }, "is not a scheduler's name"],
  [{ timeMs: NOW / 1000 }, 'older than any history is kept'],
  [{ timeMs: NOW + 10 * MINUTE }, 'lies in the future'],
  [{ intervalMs: 0 }, 'interval_ms must be from 1'],
  [{ podsScheduled: { count: NaN } }, 'count must be from 0'],
  [{ latencies: pods([1], 1) }, '2 bounds need 3 counts, not 1'],
  [{ latencies: pods([1, 1, 1], 1, [2, 1]) }, 'bounds_seconds must rise'],
])('%j is refused, with the rest of its call', async (record, message) => {
  await expect(push('refused', [{}, record])).rejects.toThrow(message);
  await expect(summary('refused')).rejects.toThrow('there is no pool');
});

test('a silent scheduler is stale, and in the end all its keys go', async () => {
  await push('silent', [{ instances: 3, backlog: { pendingPods: 2 }, waitingJobs: [{ id: 'j', retries: 1 }] }]);
  lab.nowMs += 4 * MINUTE;
  expect(await summary('silent')).toMatchObject({
    ...{ instances: undefined, pendingPods: undefined, retriedJobs: [] },
    schedulers: [{ status: 'stale', asOfMs: NOW, instances: undefined }],
  });
  expect(await lab.redis().keys('*:schedulers:*')).not.toEqual([]);
  lab.nowMs += 401 * 24 * 60 * MINUTE;
  await eventually(async () => expect(await lab.redis().keys('*:schedulers:*')).toEqual([]));
});
