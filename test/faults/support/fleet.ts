import { join } from 'node:path';
import { expect } from '@jest/globals';
import { shardOf } from '../../../aggregator/store/key-layout.js';
import { DAY_MS, floorTo, GIB, HOUR_MS, MINUTE_MS } from '../../../common/units.js';
import { temporaryDir } from '../../support/cleanup.js';
import { type Sampled, type ScriptedAgent, startScriptedAgent } from './agent-process.js';
import { expectSameAnswers, nodeAt } from './compare.js';
import { POOL_SHARDS, type Site } from './site.js';
import { dice, SEED, until, type World } from './story.js';

/** How an agent is started, unless a story says otherwise. */
export const USUAL_HOST = {
  maxBytes: GIB,
  answerTimeoutMs: 30_000,
  boot: { id: 'first', atMs: Date.now() - 30 * DAY_MS },
  wallErrorMs: 0,
};

interface Options extends Partial<typeof USUAL_HOST> {
  ports?: number[];
  nodeCount?: number;
  /** The script is set in the past, so that it can be played at any speed. */
  startsAgoMs?: number;
  intervalMs?: number;
  wrapper?: string[];
}

/** Scripted nodes in one pool, and the truth about what they have sampled. */
export class Fleet {
  readonly nodes: string[];
  readonly root = temporaryDir();
  readonly roll: ReturnType<typeof dice>;
  /** Changes apply at the next `start`. */
  readonly host: typeof USUAL_HOST & { pool: string; ports: number[] };
  agent: ScriptedAgent | undefined;
  private readonly sampled = new Map<string, (Sampled & { lost?: 'counted' | 'unnoticed' })[]>();
  private readonly offsetsMs = new Map<string, number>();
  private readonly mirrored = new Map<string, { reports: number; pool?: string; folder: string }>();
  private readonly startMs: number;
  private countdown: { left: number; resolve(): void } | undefined;

  constructor(
    private readonly world: World,
    readonly site: Site,
    pool: string,
    private readonly options: Options = {},
  ) {
    this.roll = dice(pool);
    this.nodes = Array.from({ length: options.nodeCount ?? 2 }, (_, at) => `${pool}-${SEED}-${at}`);
    this.host = { ...USUAL_HOST, ports: [site.aggregator.port], ...options, pool };
    this.startMs = floorTo(Date.now() - (options.startsAgoMs ?? 9 * HOUR_MS), MINUTE_MS) - this.roll(0, 59) * 1000;
    for (const node of this.nodes) {
      this.sampled.set(node, []);
      this.mirrored.set(node, { reports: 0, folder: temporaryDir() });
    }
  }

  /** Starts the agents and delivers a first stretch undisturbed. */
  async begin(): Promise<this> {
    await this.start();
    await this.sample(10);
    await this.stored();
    return this;
  }

  spawn(): ScriptedAgent {
    const note = (report: Sampled) => {
      this.reportsOf(report.node).push(report);
      if (report.node === this.nodes[0] && this.countdown && --this.countdown.left === 0) this.countdown.resolve();
    };
    return (this.agent ??= startScriptedAgent(note, this.options.wrapper));
  }

  /** Starts the agents, stopping them first if they run. Gives each spool's epochs. */
  start(): Promise<{ id: string; lastSequence: number }[][]> {
    this.spawn();
    return this.askEach('open', (node) => ({ ...this.host, ...this.scriptOf(), folder: this.folderOf(node) }));
  }

  async kill(): Promise<void> {
    await this.agent.kill();
    this.agent = undefined;
  }

  /** Stops what would otherwise idle until the last story ends. */
  async end(): Promise<void> {
    await this.agent?.kill();
    if (this.site !== this.world.shared) await this.site.aggregator.running.stop('SIGKILL');
  }

  folderOf(node: string): string {
    return join(this.root, node);
  }

  reportsOf(node: string) {
    return this.sampled.get(node);
  }

  shardOf(node: string) {
    return shardOf({ name: this.host.pool, shards: POOL_SHARDS }, node);
  }

  askEach(name: string, argsOf: (node: string) => object = () => ({})) {
    return Promise.all(this.nodes.map((node) => this.agent.ask(name, { node, ...argsOf(node) })));
  }

  /** Each node takes its next samples: all at once, or one each `paceMs`. */
  async sample(count: number, paceMs = 0): Promise<void> {
    const { intervalMs = 30_000 } = this.options;
    await this.askEach('sample', (node) => {
      const firstMs = this.reportsOf(node).at(-1)?.toMs ?? this.startMs;
      const starts = Array.from({ length: count }, (_, at) => firstMs + at * intervalMs);
      return { paceMs, spans: starts.map((fromMs) => ({ fromMs, toMs: fromMs + intervalMs })) };
    });
  }

  /** Resolves as the first node takes its `count`th sample from now. */
  afterReports(count: number): Promise<void> {
    return new Promise((resolve) => (this.countdown = { left: count, resolve }));
  }

  /** Runs `fault` at a seeded moment while reports flow, and samples some more after it. */
  async during(fault: () => Promise<unknown> | void, count = 30): Promise<void> {
    const moment = this.afterReports(this.roll(1, count - 5));
    const flowing = this.sample(count, 40);
    await Promise.all([flowing, moment.then(fault)]);
    await this.sample(5);
  }

  /** Brings forward the compaction that is otherwise due five minutes after a report. */
  async hastenCompaction(): Promise<void> {
    for (const node of this.nodes) await this.site.redis.zadd(this.shardOf(node).key('due'), 'XX', 0, node);
  }

  /** Waits until the store has accepted exactly the reports that were not lost, and counted those that were. */
  async stored(): Promise<void> {
    for (const node of this.nodes) {
      const inPool = this.reportsOf(node).filter(({ pool }) => pool === this.host.pool);
      const accepted = inPool.filter(({ lost }) => !lost).length;
      const dropped = inPool.filter(({ lost }) => lost === 'counted').length;
      await until(`the reports of ${node}`, async () => {
        expect((await nodeAt(this.site, node)).delivery).toEqual({ accepted, dropped, refused: 0, repeated: 0 });
        return true;
      }).catch((error) => {
        throw new Error(
          `${error.message}\n${this.agent?.running.stderr.slice(-1500)}${this.site.aggregator.running.stderr.slice(-1500)}`,
        );
      });
    }
  }

  /** Sends the same reports, less those known to be lost, to the undisturbed store, and compares the two. */
  async verify(): Promise<void> {
    await this.stored();
    await until('the acknowledgements', async () => (await this.askEach('state')).every(({ backlog }) => !backlog));
    for (const { offsets } of await this.askEach('state')) for (const [id, ms] of offsets) this.offsetsMs.set(id, ms);
    await Promise.all(this.nodes.map((node) => this.mirror(node)));
    await until('Redis', () => this.hastenCompaction().then(() => true));
    const all = [...this.sampled.values()].flat();
    const untilMs = Math.max(...all.map(({ toMs }) => toMs)) + MINUTE_MS;
    const pools = [...new Set(all.map(({ pool }) => pool))];
    await expectSameAnswers(this.site, this.world.calm, { pools, nodes: this.nodes, untilMs });
  }

  private async mirror(node: string): Promise<void> {
    const { calm, calmAgent } = this.world;
    const mirror = this.mirrored.get(node);
    const fresh = this.reportsOf(node).slice(mirror.reports);
    mirror.reports += fresh.length;
    for (const pool of new Set(fresh.map((report) => report.pool))) {
      const spans = fresh
        .filter((report) => report.pool === pool && !report.lost)
        .map(({ fromMs, toMs, errorMs, epoch }) => ({
          fromMs,
          toMs,
          shiftMs: errorMs + (this.offsetsMs.get(epoch) ?? 0),
        }));
      // A wrong clock is put right to within a round trip. A right one is not touched.
      const worstMs = Math.max(...spans.map(({ shiftMs }) => Math.abs(shiftMs)));
      expect(worstMs).toBeLessThanOrEqual(this.options.wallErrorMs === undefined ? 0 : 15_000);
      if (mirror.pool !== pool) {
        const place = { node, pool, folder: mirror.folder, ports: [calm.aggregator.port] };
        await calmAgent.ask('open', { ...USUAL_HOST, ...this.scriptOf(), ...place });
        mirror.pool = pool;
      }
      await calmAgent.ask('sample', { node, spans });
      await until('the undisturbed run', async () => (await calmAgent.ask('state', { node })).backlog === 0);
    }
  }

  private scriptOf() {
    return { seed: SEED, startMs: this.startMs };
  }
}
