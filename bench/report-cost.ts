import { loadavg } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { sendingSpreadMs } from '../agent/schedule.js';
import { COMPACT_AFTER_MS } from '../aggregator/compaction/schedule.js';
import { floorTo } from '../common/units.js';
import { type Fleet, fleetOf, nodesOf } from './fleet.js';
import { type Certificate, makeCertificate } from './http.js';
import { percentile, Scope } from './processes.js';
import { INTERVAL_MS, WARM_UP_MS } from './real-rate.js';
import { type Result, say, type Spread } from './results.js';
import { Stack } from './stack.js';
import { VictoriaMetrics } from './victoria-metrics.js';

/** A store, and a fleet that is connected to it. */
interface Side {
  name: string;
  /** For each node, what sends its report that ends at a time, and waits until the store has taken it. */
  senders: ((toMs: number) => Promise<unknown>)[];
  /** Of each of the store's processes. */
  cpuMs(): number[];
  /** Throws unless the store has as many reports as were sent. */
  verify?(reports: number): Promise<void>;
}

/**
 * The CPU for a report at the real rate, in Poolstat and in VictoriaMetrics, with and without TLS. Each of the four gets
 * the same values, from a connection for each node and one report in each message. They run at the same time, so that
 * other load on the machine meets all alike, but each fleet sends in its own quarter of the interval.
 */
export function reportCost(nodes: number = 1000, cycles: number = 3): Promise<Result[]> {
  return Scope.run(async (scope) => {
    const fleet = fleetOf(nodes, 10);
    const sides: Side[] = [];
    for (const certificate of [undefined, makeCertificate(scope)])
      sides.push(await poolstatSide(scope, fleet, certificate), await peerSide(scope, fleet, certificate));
    const startMs = floorTo(Date.now(), INTERVAL_MS) + INTERVAL_MS;
    const [plain, plainPeer, tls, tlsPeer] = await Promise.all(
      sides.map((side, at) => costsUs(side, startMs, (at / sides.length) * INTERVAL_MS, cycles)),
    );
    const measure = `CPU a report of ${fleet.columns.length} values, ${nodes} nodes every 10 s`;
    return [...compare(measure, plain!, plainPeer!), ...compare('the same with TLS', tls!, tlsPeer!)];
  });
}

async function poolstatSide(scope: Scope, fleet: Fleet, certificate: Certificate | undefined): Promise<Side> {
  const stack = await Stack.start(scope, { certificate });
  const agents = await stack.connect(fleet, INTERVAL_MS);
  return {
    name: certificate ? 'Poolstat with TLS' : 'Poolstat',
    senders: agents.map((agent) => (toMs) => agent.send(toMs - INTERVAL_MS, toMs)),
    cpuMs: () => [stack.cpuMs().aggregator, stack.cpuMs().redis],
  };
}

async function peerSide(scope: Scope, fleet: Fleet, certificate: Certificate | undefined): Promise<Side> {
  const peer = await VictoriaMetrics.start(scope, certificate);
  const senders: Side['senders'] = [];
  for (const node of nodesOf(fleet)) senders.push(await peer.writerOf(fleet, [node]));
  return {
    name: certificate ? 'VictoriaMetrics with TLS' : 'VictoriaMetrics',
    senders,
    cpuMs: () => [peer.cpuMs()],
    async verify(reports) {
      const [stored, sent] = [await peer.storedValues(), reports * fleet.columns.length];
      if (stored !== sent) throw new Error(`VictoriaMetrics stored ${stored} of ${sent} values`);
    },
  };
}

/** Runs a side's fleet. For each cycle of compaction after the warm-up, gives each process's CPU for a report. */
async function costsUs(side: Side, startMs: number, delayMs: number, cycles: number): Promise<number[][]> {
  const { senders } = side;
  const spreadMs = sendingSpreadMs(INTERVAL_MS, 0);
  let tickMs = startMs;
  const runFor = async (durationMs: number): Promise<number[]> => {
    const before = side.cpuMs();
    for (const endMs = tickMs + durationMs; tickMs < endMs; tickMs += INTERVAL_MS) {
      const sending = senders.map(async (send, at) => {
        await sleep(tickMs + delayMs + (at / senders.length) * spreadMs - Date.now());
        await send(tickMs);
      });
      await Promise.all(sending);
    }
    const reports = senders.length * (durationMs / INTERVAL_MS);
    return side.cpuMs().map((cpuMs, at) => ((cpuMs - before[at]!) * 1000) / reports);
  };
  await runFor(WARM_UP_MS);
  const costs: number[][] = [];
  while (costs.length < cycles) {
    costs.push(await runFor(COMPACT_AFTER_MS));
    const us = costs.at(-1)!.map(Math.round).join(' + ');
    say(`${side.name}, cycle ${costs.length}: ${us} µs, at a load average of ${loadavg()[1]}`);
  }
  await side.verify?.(senders.length * ((tickMs - startMs) / INTERVAL_MS));
  return costs;
}

function compare(measure: string, ours: number[][], theirs: number[][]): Result[] {
  const middle = (values: number[]): { value: number; spread: Spread } => ({
    value: percentile(values, 0.5),
    spread: [Math.min(...values), Math.max(...values)],
  });
  const whole = middle(ours.map(([aggregator, redis]) => aggregator! + redis!));
  const redis = middle(ours.map(([, redis]) => redis!));
  const peer = { name: 'VictoriaMetrics', ...middle(theirs.flat()) };
  return [
    { measure, ours: whole.value, spread: whole.spread, unit: 'µs', peer, target: 0.8 },
    { measure: '  of which Redis', ours: redis.value, spread: redis.spread, unit: 'µs' },
  ];
}
