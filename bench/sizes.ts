import { setTimeout as sleep } from 'node:timers/promises';
import { aggregatorSettings } from '../aggregator/core/settings/index.js';
import { ALLOCATION_LIFE_MS, projectPoolBytes } from '../aggregator/features/status/projection.js';
import { decodeBlock } from '../aggregator/model/history/block.js';
import { TIERED_DEVICE_IDS, TIERED_NODE_IDS } from '../aggregator/model/history/columns.js';
import { decodeChunk } from '../aggregator/model/history/packed-chunk.js';
import { KEY_PREFIX, shardsOf } from '../aggregator/store/key-layout.js';
import { LedgerMarkStore } from '../aggregator/store/ledger-marks.js';
import { unpackTally } from '../aggregator/store/tallies.js';
import { defaultSettings } from '../common/settings.js';
import { DAY_MS, floorTo, GIB, MINUTE_MS } from '../common/units.js';
import { fleetOf } from './fleet.js';
import { Scope } from './processes.js';
import type { Result } from './results.js';
import { POOL, Stack } from './stack.js';

const SHAPE = { intervalMs: 10_000, devices: 8, allocations: 10 };
const NODES = 8;
/** The job index is about a second behind. */
const INDEXED_WITHIN_MS = 10_000;
/** With the day that has begun, this is within the late horizon. */
const WHOLE_DAYS = 2;

/** What the things that the forecast multiplies take in a real Redis, after a few nodes have sent a few days. */
export function sizes(): Promise<Result[]> {
  return Scope.run(async (scope) => {
    const { intervalMs, devices, allocations } = SHAPE;
    const endMs = floorTo(Date.now(), MINUTE_MS) - 10 * MINUTE_MS;
    const startMs = floorTo(endMs, DAY_MS) - WHOLE_DAYS * DAY_MS;
    const fleet = { ...fleetOf(NODES, allocations), allocationLifeMs: ALLOCATION_LIFE_MS };
    const stack = await Stack.start(scope);
    const { redis } = stack;
    const agents = await stack.connect(fleet, intervalMs);
    await stack.ingest(agents, { endMs, intervalMs, reports: (endMs - startMs) / intervalMs });
    for (const shard of shardsOf(POOL)) {
      for (let day = 0; day < WHOLE_DAYS; day++)
        await new LedgerMarkStore(redis).mark(shard, 'UTC', startMs + day * DAY_MS, 'all');
    }

    const ofShards = (kind: string): string => `${KEY_PREFIX}{${POOL.name}:[0-9]}:${kind}`;
    const bytes = (kind: string): Promise<number> => stack.bytesOf(ofShards(kind));
    const members = async (kind: string): Promise<Buffer[]> =>
      (await Promise.all((await redis.keys(ofShards(kind))).map((key) => redis.zrangeBuffer(key, '0', '-1')))).flat();
    const tierValues = async (kind: string): Promise<number> =>
      (await members(kind)).flatMap(decodeChunk).length * (TIERED_NODE_IDS.length + devices * TIERED_DEVICE_IDS.length);
    const rows = (await members('ledger-fine')).flatMap((step) => Object.keys(unpackTally(step).rows)).length;
    const rawReports = (await members('blocks:*')).flatMap((block) => decodeBlock(block).spans).length;
    const days = (endMs - startMs) / DAY_MS;
    const [stepBytes, markBytes] = [await bytes('ledger-fine'), await bytes('ledger-hours')];
    const measured: [measure: string, ours: number, unit?: string][] = [
      ["a node's day of raw history", (await bytes('blocks:*')) / ((rawReports * intervalMs) / DAY_MS)],
      ['a value of the 5-minute tier', (await bytes('tier-5m:*')) / (await tierValues('tier-5m:*'))],
      ['a value of the hourly tier', (await bytes('tier-1h:*')) / (await tierValues('tier-1h:*'))],
      ['a row of the ledger for 15 minutes', stepBytes / rows],
      ["a day's marks, against its rows", (100 * markBytes) / WHOLE_DAYS / (stepBytes / days), '%'],
      ["an allocation's day", (await bytes('pieces')) / (NODES * allocations * WHOLE_DAYS)],
      ["a node's day of capacity", (await bytes('capacity')) / (NODES * WHOLE_DAYS)],
    ];

    const indexBytes = (): Promise<number> => stack.bytesOf(`${KEY_PREFIX}{${POOL.name}:all}:job-index:*`);
    fleet.allocations = 0;
    await Promise.all(agents.map((agent) => agent.send(endMs, endMs + intervalMs)));
    await stack.settle();
    await sleep(INDEXED_WITHIN_MS);
    const finishedBytes = (await bytes('finished*')) + (await indexBytes());
    measured.push(['a finished allocation, with its indexes', finishedBytes / (await members('finished')).length]);
    return measured.map(([measure, ours, unit = 'B']) => ({ measure, ours, unit }));
  });
}

/** Not measured: worked out from the sizes of single things, as `poolstat status` does. */
export function sizing(): Promise<Result[]> {
  const results = [100, 1000, 10_000, 100_000].map((nodes): Result => {
    const shapes = Array.from({ length: nodes }, () => SHAPE);
    const bytes = projectPoolBytes(defaultSettings(aggregatorSettings), Math.max(POOL.shards, nodes / 1000), shapes);
    return {
      measure: `Redis at default retention, ${nodes} nodes (extrapolated)`,
      ours: bytes / GIB,
      unit: 'GiB',
      target: nodes === 1000 ? 6 : undefined,
    };
  });
  return Promise.resolve(results);
}
