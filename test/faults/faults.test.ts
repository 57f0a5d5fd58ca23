import { beforeAll, describe, test } from '@jest/globals';
import { condaProgram, installFromConda } from '../schedulers/systems/programs.js';
import { startRedis } from '../support/redis.js';
import { oneAggregator, twoAggregators } from './stories/aggregators.js';
import { aggregatorClock, wrongClocks } from './stories/clocks.js';
import { failingDisk } from './stories/disk.js';
import { cluster, sentinel } from './stories/failover.js';
import { badLinks, longOutage } from './stories/network.js';
import { realAgent } from './stories/real-agent.js';
import { oneRedis } from './stories/redis.js';
import { damagedSpool, replacedSpool } from './stories/spool.js';
import { startScriptedAgent } from './support/agent-process.js';
import type { Fleet } from './support/fleet.js';
import { startSite } from './support/site.js';
import { SEED, type Story, within, type World } from './support/story.js';

const TIMEOUT_MS = 1_800_000;
const STORIES: Record<string, Story<{ fleet?: Fleet }>> = {
  ...{ aggregatorClock, oneRedis, twoAggregators, cluster, oneAggregator, sentinel, realAgent },
  ...{ replacedSpool, damagedSpool, failingDisk, wrongClocks, badLinks, longOutage },
};
/** POOLSTAT_TEST_STORIES=sentinel,cluster runs only those. */
const chosen = (process.env.POOLSTAT_TEST_STORIES?.split(',') ?? Object.keys(STORIES)).map((name) => STORIES[name]);
const outcomes = new Map<string, Promise<unknown>>();

const say = (outcome: string, what: string) =>
  process.stderr.write(`${Math.round(process.uptime())} s ${outcome}: ${what}\n`);

/** Odd seeds disturb Redis and compare with Valkey; even seeds do the reverse. */
async function startWorld(): Promise<World> {
  await installFromConda('valkey', ['valkey-server'], ['valkey-server']);
  const servers = [process.env.POOLSTAT_REDIS_SERVER, condaProgram('valkey', 'valkey-server')];
  process.env.POOLSTAT_REDIS_SERVER = servers[Math.abs(SEED) % 2];
  const calmRedis = await startRedis();
  process.env.POOLSTAT_REDIS_SERVER = servers[1 - (Math.abs(SEED) % 2)];
  const [calm, shared] = await Promise.all([calmRedis, await startRedis()].map(({ url }) => startSite(url)));
  return { calm, shared, calmAgent: startScriptedAgent(() => undefined) };
}

// The stories mostly wait, for leases, timeouts and failovers, so they all start here and each test collects one result.
beforeAll(async () => {
  const world = await startWorld();
  let setUps: Promise<unknown> = Promise.resolve();
  for (const story of chosen) {
    // In turn, so that a slow machine is not asked to start forty processes at once.
    const rig = setUps.then(() => story.setUp(world));
    setUps = rig.catch(() => undefined);
    let previous: Promise<unknown> = rig;
    for (const [name, fault] of Object.entries(story.faults)) {
      const outcome = previous.then(async () => within(name, fault(await rig)));
      // Jest reports only at the end.
      outcome.then(
        () => say('passed', name),
        (error) => say('FAILED', `${name}: ${error.stack}`),
      );
      outcomes.set(name, outcome);
      previous = outcome.catch(() => Promise.reject(new Error(`not run, since "${name}" did not pass`)));
    }
    previous.finally(async () => (await rig).fleet?.end()).catch(() => undefined);
  }
}, TIMEOUT_MS);

describe(`seed ${SEED}`, () => {
  for (const story of chosen) {
    for (const name of Object.keys(story.faults)) {
      test(`${story.name}: ${name}`, async () => void (await outcomes.get(name)), TIMEOUT_MS);
    }
  }
});
