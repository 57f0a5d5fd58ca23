import { setTimeout as sleep } from 'node:timers/promises';
import { sendingSpreadMs } from '../agent/schedule.js';
import { COMPACT_AFTER_MS } from '../aggregator/compaction/schedule.js';
import { floorTo } from '../common/units.js';
import { fleetOf } from './fleet.js';
import type { LoadAgent } from './load-agent.js';
import { medianMs, memoryMib, percentile, Scope } from './processes.js';
import type { Result } from './results.js';
import { POOL, Stack } from './stack.js';

export const INTERVAL_MS = 10_000;
/** A node's first compaction comes early, and so has fewer reports than the later ones. */
export const WARM_UP_MS = COMPACT_AFTER_MS + INTERVAL_MS;

interface Schedule {
  startMs: number;
  measureFromMs: number;
  endMs: number;
}

/** From now on: the warm-up, and then one whole cycle of compaction. */
export function schedule(): Schedule {
  const startMs = floorTo(Date.now(), INTERVAL_MS);
  return { startMs, measureFromMs: startMs + WARM_UP_MS, endMs: startMs + WARM_UP_MS + COMPACT_AFTER_MS };
}

/** Each node reports as an agent does. Gives the waits for an acknowledgement after the warm-up. */
export async function reportOnSchedule(
  agents: LoadAgent[],
  { startMs, measureFromMs, endMs }: Schedule,
): Promise<number[]> {
  const waitsMs: number[] = [];
  const report = async (agent: LoadAgent, index: number): Promise<void> => {
    for (let toMs = startMs + INTERVAL_MS; toMs < endMs; toMs += INTERVAL_MS) {
      await sleep(toMs + (index / agents.length) * sendingSpreadMs(INTERVAL_MS, agent.askedSpreadMs) - Date.now());
      const waitedMs = await agent.send(toMs - INTERVAL_MS, toMs);
      if (toMs >= measureFromMs) waitsMs.push(waitedMs);
    }
  };
  await Promise.all([...agents.map(report), sleep(endMs - Date.now())]);
  return waitsMs;
}

/** 10,000 nodes, each on its own connection and reporting as an agent does, over one whole cycle of compaction. */
export function realRate(nodes: number = 10_000): Promise<Result[]> {
  return Scope.run(async (scope) => {
    const stack = await Stack.start(scope);
    const agents = await stack.connect(fleetOf(nodes, 10), INTERVAL_MS);
    const times = schedule();
    const { measureFromMs, endMs } = times;
    const [monitorMs, nodeMs]: [number[], number[]] = [[], []];
    const measure = async (): Promise<ReturnType<Stack['cpuMs']>> => {
      await sleep(measureFromMs - Date.now());
      const before = stack.cpuMs();
      for (; Date.now() < endMs; await sleep(700)) {
        monitorMs.push(await medianMs(1, () => stack.get(`/v2/default/pools/${POOL.name}/monitor`)));
        nodeMs.push(await medianMs(1, () => stack.get('/api/v1/NodeService/GetNode?node=node-0')));
      }
      const after = stack.cpuMs();
      return { aggregator: after.aggregator - before.aggregator, redis: after.redis - before.redis };
    };
    const [cpuMs, acknowledgementsMs] = await Promise.all([measure(), reportOnSchedule(agents, times)]);
    const reports = nodes * (COMPACT_AFTER_MS / INTERVAL_MS);
    return [
      {
        measure: `${nodes} nodes every 10 s: aggregator CPU`,
        ours: cpuMs.aggregator / COMPACT_AFTER_MS,
        unit: 'cores',
        target: 0.7,
      },
      { measure: '  Redis CPU', ours: cpuMs.redis / COMPACT_AFTER_MS, unit: 'cores' },
      { measure: '  CPU a report, both', ours: (1000 * (cpuMs.aggregator + cpuMs.redis)) / reports, unit: 'µs' },
      { measure: '  aggregator peak RSS', ours: memoryMib(stack.pids.aggregator, 'VmHWM'), unit: 'MiB', target: 1024 },
      { measure: '  acknowledgement, p99', ours: percentile(acknowledgementsMs, 0.99), unit: 'ms', target: 1000 },
      { measure: '  monitor of 1 h, median', ours: percentile(monitorMs, 0.5), unit: 'ms' },
      { measure: '  monitor of 1 h, p99', ours: percentile(monitorMs, 0.99), unit: 'ms' },
      { measure: '  GetNode, median', ours: percentile(nodeMs, 0.5), unit: 'ms', target: 25 },
    ];
  });
}
