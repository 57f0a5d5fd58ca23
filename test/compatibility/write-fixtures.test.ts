import { execFileSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { PACKAGE_ROOT } from '../../common/package-info.js';
import { GIB, MINUTE_MS } from '../../common/units.js';
import { GroupServiceDefinition } from '../../proto/generated/poolstat/v1/groups.js';
import { KeyServiceDefinition } from '../../proto/generated/poolstat/v1/keys.js';
import { LedgerServiceDefinition } from '../../proto/generated/poolstat/v1/ledger.js';
import { PoolServiceDefinition } from '../../proto/generated/poolstat/v1/pools.js';
import { SchedulerServiceDefinition } from '../../proto/generated/poolstat/v1/schedulers.js';
import { report } from '../support/lab.js';
import { runProgram } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { answersOf, NOW_MS, openSpool, START_MS, startKeyedLab } from './release.js';

/**
 * Writes the fixtures of a release that changes a format or the API:
 *   POOLSTAT_TEST_RELEASE=0.2.0 npm run jest -- write-fixtures
 * Use Redis 7.0, whose dump every later Redis and Valkey can load.
 */
const release = process.env.POOLSTAT_TEST_RELEASE;

/** Two jobs of an hour each on one GPU at 200 W, with a fault that has ended and one that has not. */
function reportOf(minute: number) {
  const id = `job-${Math.floor(minute / 60)}`;
  const device = {
    id: 'gpu',
    vendor: 'nvidia',
    model: 'H100',
    health: 'ok',
    utilizationPercent: minute,
    powerWatts: 200,
  };
  const job = {
    id,
    runtime: 'slurm',
    name: 'träin',
    owner: 'ada',
    reserved: { cpuCores: 4 },
    devices: [{ deviceId: 'gpu' }],
  };
  return report(START_MS + minute * MINUTE_MS, START_MS + (minute + 1) * MINUTE_MS, {
    facts: { host: { hostname: 'n1' }, devices: [device], allocations: [job] },
    sample: {
      host: { cpuTotalCores: 8, cpuUsedCores: minute % 7, memoryTotalBytes: 32 * GIB, memoryAvailableBytes: 24 * GIB },
      devices: [{ ...device, utilizationPercent: minute % 50 }],
      allocations: [{ id, usage: { cpuCores: 2, memoryUsageBytes: GIB } }],
      faults: minute % 60 > 50 ? [{ deviceId: 'gpu', kind: 'thermal-slowdown', severity: 'warning' }] : [],
    },
  });
}

(release ? test : test.skip)("writes this release's fixtures", async () => {
  const folder = join(PACKAGE_ROOT, 'test/compatibility/fixtures', release);
  expect(existsSync(folder)).toBe(false);
  mkdirSync(folder, { recursive: true });
  const reports = Array.from({ length: 120 }, (_, minute) => reportOf(minute));

  const redis = await startRedis();
  const lab = await startKeyedLab(START_MS, redis.url);
  const { client, keyFile } = lab;
  const pool = 'lab';
  // The admin key's record names the host and the folder that wrote it.
  const keys = lab.store.apiKeys;
  const [adminId] = (await keys.all()).keys();
  await keys.update(adminId, (key) => ({ ...key, name: 'admin.key', file: undefined }));
  await client.call(PoolServiceDefinition, 'createPool', { name: pool, project: 'research' });
  const groups = [{ groupName: 'vision', groupType: 'Job', groupUsers: 'ada', maxComputeResource: '8ACU' }];
  await client.call(GroupServiceDefinition, 'applyGroups', { pool, groups });
  await client.call(LedgerServiceDefinition, 'setPrice', {
    price: { model: 'H100', perDeviceHour: 2, startDate: '2026-01-01' },
  });
  const { id, secret } = await client.call(KeyServiceDefinition, 'createKey', { roles: ['viewer'], signing: true });

  // The first reports are compacted, and the last stay as they were committed.
  const options = { pool, intervalMs: MINUTE_MS, epoch: 'first', connection: { keyFile } };
  lab.nowMs = NOW_MS - 10 * MINUTE_MS;
  await lab.send('n1', reports.slice(0, 110), options);
  await lab.compacted();
  lab.nowMs = NOW_MS;
  await lab.send('n1', reports, options);
  const latencies = [{ measure: 'pod', boundsSeconds: [1, 2], counts: [1, 3, 0], sumSeconds: 5 }];
  const record = {
    scheduler: 's',
    kind: 'other',
    timeMs: NOW_MS - 1000,
    intervalMs: 15_000,
    instances: 1,
    backlog: { pendingJobs: 3 },
    latencies,
  };
  await client.call(SchedulerServiceDefinition, 'pushSchedulerRecords', { pool, records: [record] });
  await lab.folded();

  writeFileSync(
    join(folder, 'expected.json'),
    `${JSON.stringify({ testKey: { id, secret }, answers: await answersOf(lab) })}\n`,
  );
  const backup = await runProgram('cli', [
    '--address',
    lab.grpc,
    '--key-file',
    keyFile,
    'backup',
    join(folder, 'store.backup'),
  ]);
  expect(backup.code).toBe(0);
  await lab.aggregator.stop();
  await redis.call('SAVE');
  copyFileSync(join(redis.dir, 'dump.rdb'), join(folder, 'store.rdb'));

  let monotonicMs = 0;
  const spool = openSpool(join(folder, 'spool'), () => monotonicMs);
  spool.anchor(START_MS, 0);
  for (const { sample } of reports.slice(0, 30))
    spool.append(monotonicMs, (monotonicMs += MINUTE_MS), sample, reports[0].facts);
  spool.close();

  const api = ['build', '--path', 'proto/poolstat', '--exclude-source-info', '--output', join(folder, 'api.binpb')];
  execFileSync(join(PACKAGE_ROOT, 'node_modules/.bin/buf'), api, { cwd: PACKAGE_ROOT });
});
