import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { COMPACT_AFTER_MS } from '../aggregator/compaction/schedule.js';
import { ensureRedisServer } from '../cli/local/fetch-redis.js';
import { PoolServiceDefinition } from '../proto/generated/poolstat/v1/pools.js';
import { fleetOf } from './fleet.js';
import { freePort, percentile, Scope, totalCpuMs, until } from './processes.js';
import { INTERVAL_MS, reportOnSchedule, schedule } from './real-rate.js';
import { type Result, say } from './results.js';
import { clientOf, connectFleet, POOL, redisArguments, startAggregator } from './stack.js';

const MEMBERS = [0, 1, 2];
const SLOTS = 16_384;
/** As the sizing table has it for three primaries. */
const SHARDS = 16;

interface Primary {
  pid: number;
  port: number;
  redis: Redis;
}

async function startCluster(scope: Scope): Promise<Primary[]> {
  const primaries: (Primary & { busPort: number })[] = [];
  for (const at of MEMBERS) {
    const [port, busPort] = [await freePort(), await freePort()];
    const settings = {
      bind: '127.0.0.1',
      port,
      'cluster-enabled': 'yes',
      'cluster-port': busPort,
      dir: scope.folder(),
    };
    const { pid } = scope.start(await ensureRedisServer(undefined, say), redisArguments(settings));
    const redis = new Redis(port, '127.0.0.1').on('error', () => undefined);
    scope.defer(() => redis.disconnect());
    const [first, next] = [at, at + 1].map((share) => Math.floor((share * SLOTS) / MEMBERS.length));
    await redis.call('CLUSTER', 'ADDSLOTSRANGE', first!, next! - 1);
    for (const other of primaries) await redis.call('CLUSTER', 'MEET', '127.0.0.1', other.port, other.busPort);
    primaries.push({ pid, port, busPort, redis });
  }
  for (const { redis } of primaries)
    await until('the Cluster', async () => (await redis.cluster('INFO')).includes('cluster_state:ok'));
  return primaries;
}

/** One pool at the real rate, on three aggregators and a Cluster of three primaries: how evenly the work divides. */
export function cluster(nodes: number = 3000): Promise<Result[]> {
  return Scope.run(async (scope) => {
    const primaries = await startCluster(scope);
    const [folder, url] = [scope.folder(), `redis+cluster://127.0.0.1:${primaries[0]!.port}`];
    const aggregators: Awaited<ReturnType<typeof startAggregator>>[] = [];
    for (const at of MEMBERS) {
      const own = at === 0 ? folder : scope.folder();
      if (at > 0) cpSync(join(folder, 'secrets'), join(own, 'secrets'), { recursive: true });
      aggregators.push(await startAggregator(scope, own, url));
    }
    const keyFile = join(folder, 'admin.key');
    const pool = { name: POOL.name, shards: SHARDS };
    await clientOf(scope, aggregators[0]!.grpc, keyFile).call(PoolServiceDefinition, 'createPool', pool);
    const key = readFileSync(keyFile, 'utf8').trim();
    const agents = await connectFleet(scope, aggregators, key, fleetOf(nodes, 10), INTERVAL_MS);

    const times = schedule();
    const cpuMs = (): number[] => [...aggregators, ...primaries].map(({ pid }) => totalCpuMs(pid));
    const measuring = sleep(times.measureFromMs - Date.now()).then(cpuMs);
    const acknowledgementsMs = await reportOnSchedule(agents, times);
    const before = await measuring;
    const cores = cpuMs().map((ms, at) => (ms - before[at]!) / COMPACT_AFTER_MS);
    const usedMib = async ({ redis }: Primary): Promise<number> =>
      Number(/^used_memory:(\d+)/m.exec(await redis.info('memory'))![1]) / 2 ** 20;
    const shardsOn = async ({ redis }: Primary): Promise<number> => (await redis.keys('*}:seen')).length;
    return [
      ...shares(`${nodes} nodes on three aggregators: the CPU of one`, cores.slice(0, MEMBERS.length), 'cores'),
      ...shares("a primary's CPU", cores.slice(MEMBERS.length), 'cores'),
      ...shares("a primary's memory", await Promise.all(primaries.map(usedMib)), 'MiB'),
      ...shares("a primary's shards", await Promise.all(primaries.map(shardsOn)), ''),
      { measure: 'acknowledgement, p99', ours: percentile(acknowledgementsMs, 0.99), unit: 'ms' },
    ];
  });
}

function shares(measure: string, amounts: number[], unit: string): Result[] {
  const [least, most] = [Math.min(...amounts), Math.max(...amounts)];
  const mean = amounts.reduce((sum, amount) => sum + amount) / amounts.length;
  return [
    { measure, ours: percentile(amounts, 0.5), spread: [least, most], unit },
    { measure: '  the most against an even share', ours: most / mean, unit: 'times' },
  ];
}
