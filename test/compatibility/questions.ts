import type { Poolstat } from '../../client/connect.js';
import { DAY_MS, MINUTE_MS } from '../../common/units.js';
import { NOW_MS, START_MS } from './release.js';

const pool = 'lab';
const train = { pool: 'train', sinceMs: NOW_MS - 7 * DAY_MS };

const history = (poolstat: Poolstat, node: string, sinceMs: number, names = ['cpuUsedCores', 'powerWatts']) =>
  poolstat.getNodeHistory({ node, sinceMs, untilMs: NOW_MS, names });

export async function clippedAllocations(poolstat: Poolstat, request: object) {
  const rows = [];
  for await (const { allocations } of poolstat.exportAllocations({ ...request, clip: true })) rows.push(...allocations);
  return rows;
}

/** A question for each kind of thing that is stored. Only add to these: older fixtures are asked the ones they have. */
const QUESTIONS: Record<string, (poolstat: Poolstat) => Promise<unknown>> = {
  pools: (poolstat) => poolstat.listPools({}),
  node: (poolstat) => poolstat.getNode({ node: 'n1' }),
  monitor: (poolstat) => poolstat.monitorPool({ pool, timeRange: `${START_MS}.-1.105`, periodSeconds: 900 }),
  groupHistory: (poolstat) =>
    poolstat.getPoolHistory({ pool, group: 'vision', sinceMs: START_MS, untilMs: START_MS + 3 * MINUTE_MS }),
  raw: (poolstat) => history(poolstat, 'n1', NOW_MS - 40 * MINUTE_MS),
  fiveMinute: (poolstat) => history(poolstat, 'n1', NOW_MS - 2 * DAY_MS),
  hourly: (poolstat) => history(poolstat, 'n1', NOW_MS - 20 * DAY_MS),
  usage: (poolstat) => poolstat.getUsage({ by: 'group' }),
  usageByDay: (poolstat) => poolstat.getUsage({ by: 'day', timeZone: 'America/Sao_Paulo' }),
  finishedJob: (poolstat) => poolstat.getJob({ id: 'job-0' }),
  runningJob: (poolstat) => poolstat.getJob({ id: 'job-1' }),
  faults: (poolstat) => poolstat.listEvents({ category: 'fault' }),
  groups: (poolstat) => poolstat.exportGroups({ pool }),
  scheduler: (poolstat) => poolstat.getSchedulerSummary({ pool }),

  // From 0.2.0
  labelledNodes: (poolstat) => poolstat.listNodes({ labels: ['rack=r4'] }),
  links: (poolstat) => poolstat.listLinks({ node: 'gpu-1' }),
  rawActivity: (poolstat) => history(poolstat, 'gpu-1', NOW_MS - 30 * MINUTE_MS, ['tensorActivityPercent']),
  hourlyHbm: (poolstat) => history(poolstat, 'gpu-1', NOW_MS - 20 * DAY_MS, ['memoryTemperatureCelsius']),
  capacity: (poolstat) => poolstat.getCapacity({ ...train, by: 'node' }),
  usageByLabel: (poolstat) => poolstat.getUsage({ ...train, by: 'day,queue,label:cost-centre' }),
  pieces: (poolstat) => clippedAllocations(poolstat, { ...train, untilMs: Date.UTC(2026, 1, 28, 16) }),
  jobsByHours: (poolstat) => poolstat.listJobs({ ...train, order: 'device-hours' }),
  jobsByFault: (poolstat) => poolstat.listJobs({ ...train, fault: 'xid-48', outcome: 'out-of-memory' }),
  endedJob: (poolstat) => poolstat.getJob({ id: 'pretrain' }),
  recurringFault: (poolstat) => poolstat.listEvents({ ...train, kinds: ['xid-48', 'card-swapped'] }),
  card: (poolstat) => poolstat.getCard({ id: '1001' }),
  billing: (poolstat) => poolstat.getBillingSettings({}),
  prices: (poolstat) => poolstat.listPrices({}),
  closedStatement: (poolstat) => poolstat.getStatement({ month: '2026-02' }),
  draftStatement: (poolstat) => poolstat.getStatement({ month: '2026-03' }),
  findings: (poolstat) => poolstat.listFindings({ node: 'gpu-1' }),
  silences: (poolstat) => poolstat.listSilences({}),
  thresholds: (poolstat) => poolstat.listThresholds({ pool: 'train' }),
  receivers: (poolstat) => poolstat.listReceivers({}),
};

/** The answers to the questions with these names, as JSON keeps them. */
export async function answersOf(poolstat: Poolstat, names = Object.keys(QUESTIONS)): Promise<Record<string, unknown>> {
  const answers = {};
  for (const name of names) answers[name] = await QUESTIONS[name](poolstat);
  return JSON.parse(JSON.stringify(answers));
}
