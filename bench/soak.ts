// Runs a fleet through simulated weeks, and fails unless memory, descriptors and Redis's keys level off.
// The aggregator, the agents and Redis are a process each. Usage: node dist/bench/soak.js [--days N] [--nodes N]
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { Redis } from 'ioredis';
import { Sender } from '../agent/delivery/sender.js';
import { Spool } from '../agent/delivery/spool.js';
import { shardsOf } from '../aggregator/store/key-layout.js';
import { ensureRedisServer } from '../cli/local/fetch-redis.js';
import { connectionSettings } from '../common/connection.js';
import { simulatedClock } from '../common/host-clock.js';
import { createLogger } from '../common/log.js';
import { asInteger } from '../common/setting-types.js';
import { defaultSettings } from '../common/settings.js';
import { DAY_MS, floorTo, HOUR_MS, KIB, MIB, MINUTE_MS } from '../common/units.js';
import { steadyFleet } from '../simulator/fleets.js';
import { SimulatedNode } from '../simulator/simulated-node.js';

/** Nodes report in a short burst at each step. Most allocations have been replaced from one to the next. */
const STEP_MS = 8 * HOUR_MS;
const REPORTS_A_STEP = 2;
/** At each step one agent in this many restarts, and one node leaves for good as a new one joins. */
const RESTART_ONE_IN = 10;
/** Short, so that everything has reached its limit after the first third of the run. */
const RETENTION = {
  lateHorizonMs: 12 * HOUR_MS,
  retainRawMs: DAY_MS,
  retainFiveMinuteMs: 2 * DAY_MS,
  retainHourlyMs: 4 * DAY_MS,
  retainPoolMinuteMs: 2 * DAY_MS,
  retainPoolHourlyMs: 4 * DAY_MS,
  retainJobsMs: 3 * DAY_MS,
  retainEventsMs: 3 * DAY_MS,
  retainCardsMs: 3 * DAY_MS,
  retainLedgerFineMs: 2 * DAY_MS,
  retainLedgerMs: 4 * DAY_MS,
};
const ALLOWED_GROWTH = 0.1;
const STEP_TIMEOUT_MS = 5 * MINUTE_MS;

type Figures = Record<string, number>;
type Request = { nowMs: number; action: 'nothing' | 'work' | 'measure' };
interface Role {
  port?: number;
  work(): Promise<void>;
  measure(): Promise<Figures>;
  stop(): Promise<void>;
}

const log = createLogger({ logLevel: 'error', logFormat: 'text' });
const descriptorsOf = (pid: number | string): number => readdirSync(`/proc/${pid}/fd`).length;
let nowMs = floorTo(Date.now(), DAY_MS);

function ownFigures(name: string): Figures {
  // A buffer is freed only by the collection after the one that finds it dead.
  gc?.();
  gc?.();
  const { heapUsed, external, rss } = process.memoryUsage();
  return {
    [`${name} heap MiB`]: (heapUsed + external) / MIB,
    [`${name} RSS MiB`]: rss / MIB,
    [`${name} descriptors`]: descriptorsOf('self'),
  };
}

async function aggregatorRole(dataDir: string): Promise<Role> {
  const { startAggregator } = await import('../aggregator/aggregator.js');
  const { aggregatorSettings } = await import('../aggregator/core/settings/index.js');
  const anyPort = { host: '127.0.0.1', port: 0 };
  const redisServer = await ensureRedisServer(undefined, console.error);
  const own = { grpcListen: anyPort, httpListen: anyPort, noAuth: true, dataDir, redisServer };
  const aggregator = await startAggregator(
    { ...defaultSettings(aggregatorSettings), ...RETENTION, ...own },
    log,
    simulatedClock(() => nowMs),
  );
  const { pools, compacted } = aggregator.context.store;
  const redis = new Redis(join(dataDir, 'redis', 'redis.sock'));
  return {
    port: aggregator.grpcAddress.port,
    async work() {
      for (const shard of (await pools.live()).flatMap(shardsOf)) {
        while ((await redis.exists(shard.key('dirty'))) || (await compacted.due(shard, nowMs, 1)).length)
          await sleep(100);
      }
    },
    async measure() {
      // Rewriting the append-only file takes descriptors and memory for a moment.
      let info;
      while (/^aof_rewrite_(in_progress|scheduled):1/m.test((info = await redis.info()))) await sleep(100);
      const field = (name: string): number => Number(new RegExp(`^${name}:(\\d+)`, 'm').exec(info)?.[1]);
      return {
        ...ownFigures('aggregator'),
        'Redis MiB': field('used_memory') / MIB,
        'Redis keys': await redis.dbsize(),
        'Redis descriptors': descriptorsOf(field('process_id')),
      };
    },
    stop() {
      redis.disconnect();
      return aggregator.stop();
    },
  };
}

/** Every node's real spool and sender. They are not marked as simulated, so that each has a connection of its own. */
function agentsRole(folder: string, port: number, count: number, steps: number): Role {
  const plans = steadyFleet('soak', count + steps, 1);
  const clock = { bootId: 'soak', monotonicMs: (): number => nowMs, wallMs: (): number => nowMs };
  const running = new Map<number, { node: SimulatedNode; spool: Spool; sender: Sender }>();
  const stop = async (index: number): Promise<void> => {
    await running.get(index)?.sender.stop();
    running.get(index)?.spool.close();
    running.delete(index);
  };
  const report = async (index: number): Promise<void> => {
    if (!running.has(index)) {
      const plan = plans[index]!;
      const spool = new Spool({ folder: join(folder, plan.name), pool: 'soak', maxBytes: 128 * KIB, clock, log });
      const sender = new Sender({
        ...{ node: plan.name, intervalMs: MINUTE_MS, simulated: false, reports: spool, log },
        aggregators: [{ host: '127.0.0.1', port }],
        connection: defaultSettings(connectionSettings),
        answerTimeoutMs: MINUTE_MS,
      });
      running.set(index, { node: new SimulatedNode(plan), spool, sender });
    }
    const { node, spool, sender } = running.get(index)!;
    for (let left = REPORTS_A_STEP; left > 0; left--) {
      const toMs = nowMs - (2 + left) * MINUTE_MS;
      const { fromMs, sample, facts } = node.report(toMs - MINUTE_MS, toMs);
      spool.append(fromMs, toMs, sample!, facts!);
    }
    sender.wake();
    await sender.drained();
  };
  let step = 0;
  return {
    async work() {
      await stop(step++);
      const present = Array.from({ length: count }, (_, at) => step + at);
      await Promise.all(present.filter((index) => (index + step) % RESTART_ONE_IN === 0).map(stop));
      await Promise.all(present.map(report));
    },
    measure: () => Promise.resolve(ownFigures('agents')),
    stop: async () => void (await Promise.all([...running.keys()].map(stop))),
  };
}

function serve(role: Role): void {
  process.on('message', (request: Request) => {
    ({ nowMs } = request);
    void Promise.resolve(request.action === 'nothing' || role[request.action]()).then((reply) =>
      process.send!(reply ?? {}),
    );
  });
  process.once('disconnect', () => void role.stop().then(() => process.exit()));
  process.send!({ port: role.port });
}

async function startRole(
  args: (string | number)[],
): Promise<{ port: number; ask(action: Request['action']): Promise<Figures>; stop(): Promise<unknown> }> {
  const child = fork(fileURLToPath(import.meta.url), args.map(String), { execArgv: ['--expose-gc'] });
  const exited = once(child, 'exit');
  const reply = async (): Promise<Figures> =>
    (await once(child, 'message', { signal: AbortSignal.timeout(STEP_TIMEOUT_MS) }))[0] as Figures;
  return {
    port: (await reply()).port!,
    ask: (action) => (child.send({ nowMs, action } satisfies Request), reply()),
    stop: () => (child.connected && child.disconnect(), exited),
  };
}

/** Prints the peak of each figure in each third of the run. The last third must not be much above the second. */
function judge(history: Figures[]): boolean {
  const third = Math.floor(history.length / 3);
  const rows = Object.keys(history[0]!).map((figure) => {
    const [first = 0, second = 0, last = 0] = [0, 1, 2].map((part) =>
      Math.max(...history.slice(part * third, (part + 1) * third).map((figures) => figures[figure]!)),
    );
    const level = last <= second * (1 + ALLOWED_GROWTH);
    return { figure, first: +first.toFixed(1), second: +second.toFixed(1), last: +last.toFixed(1), level };
  });
  console.table(rows);
  return rows.every(({ level }) => level);
}

async function soak(days: number, nodes: number): Promise<boolean> {
  const folder = mkdtempSync(join(tmpdir(), 'poolstat-soak-'));
  const steps = (days * DAY_MS) / STEP_MS;
  const started: Awaited<ReturnType<typeof startRole>>[] = [];
  try {
    const aggregator = await startRole(['aggregator', join(folder, 'aggregator')]);
    started.push(aggregator);
    const agents = await startRole(['agents', folder, aggregator.port, nodes, steps]);
    started.push(agents);
    const history: Figures[] = [];
    for (let step = 1; step <= steps; step++) {
      nowMs += STEP_MS;
      await agents.ask('nothing');
      await aggregator.ask('nothing');
      await agents.ask('work');
      await aggregator.ask('work');
      if ((step * STEP_MS) % DAY_MS !== 0) continue;
      history.push({ ...(await aggregator.ask('measure')), ...(await agents.ask('measure')) });
      console.error(`day ${history.length} of ${days}`);
    }
    return judge(history);
  } finally {
    for (const role of started.reverse()) await role.stop();
    rmSync(folder, { recursive: true, force: true });
  }
}

const { values, positionals } = parseArgs({
  options: { days: { type: 'string', default: '21' }, nodes: { type: 'string', default: '200' } },
  allowPositionals: true,
});
const [role, path = '', ...numbers] = positionals;
if (role === 'aggregator') serve(await aggregatorRole(path));
else if (role === 'agents') serve(agentsRole(path, ...(numbers.map(Number) as [number, number, number])));
else if (!(await soak(asInteger(3, 365)(values.days), asInteger(1, 10_000)(values.nodes)))) process.exitCode = 1;
