import { expect, test } from '@jest/globals';
import { HOUR_MS, MINUTE_MS } from '../../common/units.js';
import { HistoryServiceDefinition } from '../../proto/generated/poolstat/v1/history.js';
import { report, startLab } from '../support/lab.js';
import { freePort, startRedis } from '../support/redis.js';
import { eventually, waitFor } from '../support/wait.js';

const START_MS = Date.UTC(2026, 2, 1);

async function startPrimary(firstSlot: number, lastSlot: number) {
  const busPort = await freePort();
  const redis = await startRedis(['--cluster-enabled', 'yes', '--cluster-port', String(busPort)]);
  await redis.call('CLUSTER', 'ADDSLOTSRANGE', firstSlot, lastSlot);
  return Object.assign(redis, { busPort });
}

test('in a Cluster, only the nodes on the full server give up detail', async () => {
  const [full, roomy] = [await startPrimary(0, 8191), await startPrimary(8192, 16_383)];
  await full.call('CLUSTER', 'MEET', '127.0.0.1', roomy.port, roomy.busPort);
  for (const redis of [full, roomy]) {
    await waitFor('the Cluster', async () => /cluster_state:ok/.test(await redis.call('CLUSTER', 'INFO')));
  }
  const lab = await startLab(START_MS + 2 * HOUR_MS, { redisUrl: `redis+cluster://127.0.0.1:${full.port}` });
  const reports = Array.from({ length: 120 }, (_, at) =>
    report(START_MS + at * MINUTE_MS, START_MS + (at + 1) * MINUTE_MS),
  );
  const nodes = ['a1', 'b2', 'c3', 'd4', 'e5', 'f6'];
  await Promise.all(nodes.map((node) => lab.send(node, reports, { intervalMs: MINUTE_MS })));
  await lab.compacted();
  const onFull = (await full.call('KEYS', '*:blocks:*')).map((key) => key.split(':').at(-1));
  const expected = nodes.map((node) => (onFull.includes(node) ? '1h' : 'raw'));
  expect(new Set(expected).size).toBe(2);

  const usedBytes = Number(/used_memory:(\d+)/.exec(await full.call('INFO', 'memory'))[1]);
  await full.call('CONFIG', 'SET', 'maxmemory', Math.round(0.7 * usedBytes));
  const resolutionOf = async (node: string) =>
    (await lab.client.call(HistoryServiceDefinition, 'getNodeHistory', { node, sinceMs: START_MS })).resolution;
  await eventually(async () => expect(await Promise.all(nodes.map(resolutionOf))).toEqual(expected));
});
