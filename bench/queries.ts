import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { PACKAGE_ROOT } from '../common/package-info.js';
import { floorTo, HOUR_MS, MIB, MINUTE_MS } from '../common/units.js';
import { LedgerServiceDefinition } from '../proto/generated/poolstat/v1/ledger.js';
import { NodeServiceDefinition } from '../proto/generated/poolstat/v1/nodes.js';
import { fleetOf, type Span } from './fleet.js';
import { entryPoint, medianMs, Scope } from './processes.js';
import { type Result, say } from './results.js';
import { POOL, Stack } from './stack.js';
import { VictoriaMetrics } from './victoria-metrics.js';

/** A day at 60 s of the series that the pool query reads, into Poolstat and VictoriaMetrics. */
export async function monitorDay(nodes: number = 1000): Promise<Result[]> {
  const fleet = fleetOf(nodes, 0);
  const span: Span = { endMs: floorTo(Date.now() - 10 * MINUTE_MS, HOUR_MS), intervalMs: MINUTE_MS, reports: 1440 };
  const ours = await Scope.run(async (scope) => {
    const stack = await Stack.start(scope);
    await stack.ingest(await stack.connect(fleet, span.intervalMs), span);
    const path = `/v2/default/pools/${POOL.name}/monitor?time_range=-1.${span.endMs}.1440&statistics=average`;
    const answer = Buffer.from(await stack.get(path)).toString();
    // Seven of the nine metrics have data: the fleet has no NPUs.
    if (answer.match(/"value":\d/g)?.length !== 7 * span.reports)
      throw new Error('the monitor does not have the whole day');
    const kinds = await stack.bytesByKind();
    say(
      `bytes a node by kind of key: ${[...kinds].map(([kind, bytes]) => `${kind} ${Math.round(bytes / nodes)}`).join(', ')}`,
    );
    return medianMs(100, () => stack.get(path));
  });
  return Scope.run(async (scope) => {
    const peer = await VictoriaMetrics.start(scope);
    await peer.load(fleet, span);
    const rolled = { name: 'VictoriaMetrics, pre-rolled', value: await peer.poolQueryMs(span, 100) };
    return [{ measure: `pool monitor, 24 h at 60 s, ${nodes} nodes`, ours, unit: 'ms', peer: rolled, target: 1.5 }];
  });
}

/** Node totals through the API, and through the command against the least that a script can do. */
export async function totals(): Promise<Result[]> {
  const withReadyNodes = (
    nodes: number,
    measure: (stack: Stack, sentMs: number) => Promise<Result[]>,
  ): Promise<Result[]> =>
    Scope.run(async (scope) => {
      const stack = await Stack.start(scope);
      // At this interval a node stays ready for the minute that the measurements may take.
      const agents = await stack.connect(fleetOf(nodes, 10), MINUTE_MS);
      const [nowMs, sentMs] = [Date.now(), performance.now()];
      await Promise.all(agents.map((agent) => agent.send(nowMs - 15 * MINUTE_MS, nowMs)));
      return measure(stack, sentMs);
    });

  const ofApi = await withReadyNodes(1000, async (stack, sentMs) => {
    const client = stack.client();
    const listMs = await medianMs(50, async () => {
      const { nodes } = await client.call(NodeServiceDefinition, 'listNodes', {});
      if (nodes.filter((node) => node.allocatedResourceUsage).length !== 1000)
        throw new Error('not every node has its totals');
    });
    const scrape = async (path: string): Promise<[ms: number, mib: number]> => [
      await medianMs(5, () => stack.get(path)),
      (await stack.get(path)).byteLength / MIB,
    ];
    const [scrapeMs, scrapeMib] = await scrape('/metrics');
    const [linklessMs, linklessMib] = await scrape(
      '/metrics?collect=pools,nodes,devices,groups,schedulers,agents,aggregator',
    );
    const usageMs = await medianMs(5, () => client.call(LedgerServiceDefinition, 'getUsage', {}));
    // A late node has few series, and a compacted one nothing to work through.
    if (performance.now() - sentMs > MINUTE_MS) throw new Error('the measurements outlasted their reports');
    return [
      { measure: 'totals of 1000 nodes in one call, decoded', ours: listMs, unit: 'ms', target: 100 },
      {
        measure: 'usage by owner, 1000 nodes with 15 reports each not yet compacted',
        ours: usageMs,
        unit: 'ms',
        target: 400,
      },
      { measure: '/metrics of 1000 nodes, with gzip', ours: scrapeMs, unit: 'ms', target: 400 },
      { measure: '  as text', ours: scrapeMib, unit: 'MiB' },
      { measure: '  without the links', ours: linklessMs, unit: 'ms' },
      { measure: '  as text', ours: linklessMib, unit: 'MiB' },
    ];
  });
  const ofCommand = await withReadyNodes(100, async (stack) => {
    const run = (...args: string[]): Promise<number> => medianMs(20, () => execFileSync(process.execPath, args));
    const ours = await run(entryPoint('cli'), 'nodes', '--address', stack.grpc, '--key-file', stack.keyFile);
    const bare = await run(join(PACKAGE_ROOT, 'dist/bench/bare-call.js'), stack.grpc, stack.keyFile);
    return [
      {
        measure: '"poolstat nodes", 100 nodes, start to exit',
        ours,
        unit: 'ms',
        peer: { name: 'bare script', value: bare },
        target: 1.5,
      },
    ];
  });
  return [...ofApi, ...ofCommand];
}
