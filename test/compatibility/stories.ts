// What the fixtures hold. releases.test.ts has the totals that follow from it.
import { GIB, HOUR_MS, MINUTE_MS } from '../../common/units.js';
import { report } from '../support/lab.js';
import { waitFor } from '../support/wait.js';
import { compactedAtOnce } from '../support/workload.js';
import { type FixtureLab, NOW_MS, START_MS } from './release.js';

/** 22:00 on the last day of February in the billing zone, two hours before its month ends. */
export const FEBRUARY_MS = Date.UTC(2026, 1, 28, 14);
const STEP_MS = 5 * MINUTE_MS;
const TRAIN = { pool: 'train', intervalMs: MINUTE_MS, labels: { rack: 'r4' } };

/** Two jobs of an hour each on one GPU at 200 W, with a fault that has ended and one that has not. */
export function labReport(minute: number) {
  const id = `job-${Math.floor(minute / 60)}`;
  const device = { id: 'gpu', vendor: 'nvidia', model: 'H100', health: 'ok', powerWatts: 200 };
  const job = { id, runtime: 'slurm', name: 'träin', owner: 'ada', reserved: { cpuCores: 4 } };
  const host = { cpuTotalCores: 8, memoryTotalBytes: 32 * GIB, memoryAvailableBytes: 24 * GIB };
  const port = { id: 'mlx5_0/1', kind: 'infiniband', state: 'up', rateGbps: 400 };
  return report(START_MS + minute * MINUTE_MS, START_MS + (minute + 1) * MINUTE_MS, {
    facts: {
      host: { hostname: 'n1' },
      devices: [{ ...device, serial: '2001' }],
      allocations: [{ ...job, devices: [{ deviceId: 'gpu' }] }],
    },
    sample: {
      host: { ...host, cpuUsedCores: minute % 7, links: [port] },
      devices: [{ ...device, utilizationPercent: minute % 50 }],
      allocations: [{ id, usage: { cpuCores: 2, memoryUsageBytes: GIB } }],
      faults: minute % 60 > 50 ? [{ deviceId: 'gpu', kind: 'thermal-slowdown', severity: 'warning' }] : [],
    },
  });
}

/** Five minutes of a node with an A100 for each serial. Bo's job, if there is one, holds the first and 4 cores. */
function trainReport(fromMs: number, serials: string[], job?: string, { isPortDown = false, ...more } = {}) {
  const devices = serials.map((serial, index) => ({
    ...{ id: `GPU-${serial}`, serial, index, pciBusId: `0000:0${index + 1}:00.0`, vendor: 'nvidia', model: 'A100' },
    ...{ health: 'ok', utilizationPercent: 90, powerWatts: 300, tensorActivityPercent: 40 },
    ...{ memoryTemperatureCelsius: 60 + index, eccUncorrectedErrors: 0, lifetimeEccCorrectedErrors: 7 },
  }));
  const allocations = (job ? [job] : []).map((id) => ({
    ...{ id, jobId: id, jobName: id, runtime: 'kubernetes', owner: 'bo', namespace: 'ml', queue: 'gpu' },
    ...{ labels: { 'cost-centre': 'cc7' }, reserved: { cpuCores: 4 }, devices: [{ deviceId: devices[0].id }] },
    usage: { cpuCores: 1, memoryWorkingSetBytes: GIB },
  }));
  const port = { id: 'mlx5_0/1', kind: 'infiniband', state: isPortDown ? 'down' : 'up', rateGbps: 400, errors: 3 };
  const disk = { mountpoint: '/', sizeBytes: 100 * GIB, usedBytes: 85 * GIB, availableBytes: 15 * GIB };
  const faults = isPortDown ? [{ kind: 'link-down', severity: 'critical', part: port.id, message: 'it is down' }] : [];
  return report(fromMs, fromMs + STEP_MS, {
    facts: { host: { bootMs: 1 }, devices, allocations },
    sample: {
      host: { cpuTotalCores: 8, cpuUsedCores: 2, links: [port], filesystems: [disk] },
      ...{ devices, allocations, faults, ...more },
    },
  });
}

const stepsFrom = (fromMs: number, count: number) => Array.from({ length: count }, (_, at) => fromMs + at * STEP_MS);

/** The site's prices and settings, and the pools "lab" and "train". */
export async function setUpSite({ poolstat }: FixtureLab): Promise<void> {
  await poolstat.createPool({ name: 'lab', project: 'research' });
  await poolstat.createPool({ name: 'train' });
  const groups = [{ groupName: 'vision', groupType: 'Job', groupUsers: 'ada', maxComputeResource: '8ACU' }];
  await poolstat.applyGroups({ pool: 'lab', groups });
  await poolstat.updateBillingSettings({ currency: 'EUR', timeZone: 'Asia/Shanghai', addLabels: ['cost-centre'] });
  await poolstat.setPrice({ price: { model: 'H100', perDeviceHour: 2, startDate: '2026-01-01' } });
  await poolstat.changePrices({
    set: [
      { model: 'A100', pool: 'train', unitPrice: '3', startDate: '2026-01-01' },
      { resource: 'cpu', queue: 'gpu', unitPrice: '0.05', startDate: '2026-01-01' },
    ],
  });
  await poolstat.setThreshold({ kind: 'disk-full', pool: 'train', limit: 80 });
}

/**
 * On gpu-1, "pretrain" runs for three hours across the month's end and a gap of half an hour. It meets one Xid three
 * times, and runs out of memory. February is then closed with a credit, before gpu-2 sends an hour of it.
 */
export async function liveThroughFebruary(lab: FixtureLab): Promise<void> {
  const { poolstat, keyFile } = lab;
  const xid = { deviceId: 'GPU-1001', kind: 'xid-48', severity: 'warning', message: 'ECC error', momentary: true };
  const ending = { outcome: 'out-of-memory', exitCode: 137, reason: 'OOMKilled', source: 'runtime' };
  const reports = stepsFrom(FEBRUARY_MS, 48).map((fromMs, step) =>
    trainReport(fromMs, ['1001', '1002'], step < 36 ? 'pretrain' : undefined, {
      ...(step >= 33 && step < 36 && { faults: [xid] }),
      ...(step === 36 && { endings: { allocations: [{ allocationId: 'pretrain', ending, oomKills: 1 }] } }),
    }),
  );
  lab.nowMs = FEBRUARY_MS + 4 * HOUR_MS;
  await lab.send('gpu-1', reports.toSpliced(12, 6), { ...TRAIN, connection: { keyFile } });
  await lab.compacted();

  const adjustment = { account: 'user_default', reason: 'the Xid', author: 'ada' };
  await poolstat.adjustStatement({ ...adjustment, month: '2026-02', amount: '-1' });
  await poolstat.closeStatement({ month: '2026-02', force: true });
  await poolstat.adjustStatement({ ...adjustment, month: '2026-03', amount: '-0.25' });

  const late = stepsFrom(FEBRUARY_MS, 13).map((fromMs, step) =>
    trainReport(fromMs, ['1003'], step < 12 ? 'late' : undefined),
  );
  await lab.send('gpu-2', late, { ...TRAIN, connection: { keyFile } });
  await lab.compacted();
  await poolstat.setNodeState({ node: 'gpu-2', state: 'maintenance', reason: 'new fans', forSeconds: 7 * 86_400 });
}

/** The pool "lab" has two hours of reports. The first are compacted, and the last stay as they were committed. */
export async function liveThroughLastHours(lab: FixtureLab): Promise<void> {
  const { poolstat, keyFile } = lab;
  const reports = Array.from({ length: 120 }, (_, minute) => labReport(minute));
  const options = { pool: 'lab', intervalMs: MINUTE_MS, epoch: 'first', connection: { keyFile } };
  // After a day's silence, gpu-1 is back with another card in its first slot, and its port goes down.
  const returned = stepsFrom(NOW_MS - 30 * MINUTE_MS, 6).map((fromMs, step) =>
    trainReport(fromMs, ['1004', '1002'], 'finetune', { isPortDown: step >= 3 }),
  );
  const returnedOptions = { ...TRAIN, epoch: 'returned', connection: { keyFile } };

  lab.nowMs = NOW_MS;
  await lab.send('n1', reports.slice(0, 110), options);
  await lab.send('gpu-1', returned.slice(0, 4), returnedOptions);
  await compactedAtOnce(lab);
  await waitFor('no node to be due', async () => (await lab.redis().keys('*}:due')).length === 0);
  await lab.send('n1', reports, options);
  await lab.send('gpu-1', returned, returnedOptions);

  const latencies = [{ measure: 'pod', boundsSeconds: [1, 2], counts: [1, 3, 0], sumSeconds: 5 }];
  const record = { scheduler: 's', kind: 'other', timeMs: NOW_MS - 1000, intervalMs: 15_000, instances: 1, latencies };
  await poolstat.pushSchedulerRecords({ pool: 'lab', records: [{ ...record, backlog: { pendingJobs: 3 } }] });
}

/** Slack is told of the port, an admin acknowledges it, and the disk is silenced. */
export async function handleFindings({ poolstat, slack }: FixtureLab): Promise<void> {
  const finding = (kind: string) => waitFor(kind, async () => (await poolstat.listFindings({ kind })).findings[0]);
  await waitFor('the message', () => slack.taken.length === 1);
  await poolstat.acknowledgeFindings({ ids: [(await finding('link-down')).id], note: 'a cable is on its way' });
  await finding('disk-full');
  await poolstat.createSilence({
    match: { kind: 'disk-full', labels: ['rack=r4'] },
    reason: 'a copy',
    forSeconds: 7200,
  });
}
