import { setTimeout as sleep } from 'node:timers/promises';
import { floorTo, MINUTE_MS } from '../common/units.js';
import { fleetOf, type Span } from './fleet.js';
import { medianMs, percentile, Scope } from './processes.js';
import { type Result, say } from './results.js';
import { POOL, Stack } from './stack.js';

const spanOf = (reports: number): Span => ({
  endMs: floorTo(Date.now(), MINUTE_MS) - 10 * MINUTE_MS,
  intervalMs: 10_000,
  reports,
});

/** An hour of 1,000 nodes sent flat out, ten reports a message, as after an outage. No peer gets the same work. */
export function backlogHour(nodes: number = 1000): Promise<Result[]> {
  const [fleet, span] = [fleetOf(nodes, 10), spanOf(360)];
  const values = fleet.nodes * fleet.columns.length * span.reports;
  return Scope.run(async (scope) => {
    const stack = await Stack.start(scope);
    const emptyBytes = await stack.storedBytes();
    const cpuUs = await stack.ingest(await stack.connect(fleet, span.intervalMs), span);
    const kinds = await stack.bytesByKind();
    say(
      `bytes a node by kind of key: ${[...kinds].map(([kind, bytes]) => `${kind} ${Math.round(bytes / nodes)}`).join(', ')}`,
    );
    return [
      {
        measure: `CPU a report of a backlog, ten a message, ${nodes} nodes`,
        ours: cpuUs.aggregator + cpuUs.redis,
        unit: 'µs',
      },
      { measure: '  of which Redis', ours: cpuUs.redis, unit: 'µs' },
      {
        measure: 'stored bytes a value sent, all keys',
        ours: ((await stack.storedBytes()) - emptyBytes) / values,
        unit: 'B',
      },
      { measure: '  of which raw history', ours: kinds.get('blocks')! / values, unit: 'B' },
    ];
  });
}

/** Whether the cost of a value and the monitor's latency stay flat, and what queries take while ingest runs flat out. */
export async function scaling(): Promise<Result[]> {
  const results: Result[] = [];
  const shapes = [
    [100, 10, 330],
    [1000, 10, 33],
    [10_000, 10, 33],
    [1000, 100, 33],
  ] as const;
  for (const [nodes, allocations, reports] of shapes) {
    await Scope.run(async (scope) => {
      const [fleet, span] = [fleetOf(nodes, allocations), spanOf(reports)];
      const stack = await Stack.start(scope);
      const agents = await stack.connect(fleet, span.intervalMs);
      const monitor = (): Promise<unknown> =>
        stack.get(`/v2/default/pools/${POOL.name}/monitor?time_range=-1.${span.endMs}.5`);
      const ingesting = stack.ingest(agents, span);
      const underLoadMs: number[] = [];
      for (let done = false; !done; done = await Promise.race([ingesting.then(() => true), sleep(250, false)])) {
        underLoadMs.push(await medianMs(1, monitor));
      }
      const { aggregator, redis } = await ingesting;
      const shape = `${nodes} nodes of ${allocations} allocations`;
      results.push(
        {
          measure: `CPU a value of a backlog, ${shape}`,
          ours: (aggregator + redis) / fleet.columns.length,
          unit: 'µs',
        },
        { measure: '  monitor of 5 min afterwards', ours: await medianMs(50, monitor), unit: 'ms' },
        { measure: '  the same during ingest, median', ours: percentile(underLoadMs, 0.5), unit: 'ms' },
      );
    });
  }
  return results;
}
