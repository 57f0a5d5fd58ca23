import { expect } from '@jest/globals';
import { startRedis } from '../../support/redis.js';
import { Fleet } from '../support/fleet.js';
import { startProxy } from '../support/proxy.js';
import { startAggregatorOn, startSite } from '../support/site.js';
import { defineStory, until, type World } from '../support/story.js';

/** Words by which a write is known on its way to Redis. */
const COMMIT = ['evalsha', ':cursors:', ':dirty'];
const COMPACTION = ['evalsha', 'derived-through', ':blocks:'];
const FOLD = ['evalsha', 'lease:fold', 'monitor:60'];
/** The script's answers: no guard failed, or some did. */
const WRITTEN = /(^|\n)\*0\r\n/;
const ANSWERED = /(^|\n)\*\d+\r\n/;

/** The first aggregator reaches Redis through a proxy. Agents reach each through one, so that it can restart. */
async function setUp(world: World) {
  const redis = await startRedis();
  const redisLink = await startProxy(redis.port);
  const proxiedUrl = `redis://127.0.0.1:${redisLink.port}`;
  const site = await startSite(redis.url, proxiedUrl);
  const link = await startProxy(site.aggregator.port);
  const restart = async () => {
    site.aggregator = await startAggregatorOn(proxiedUrl);
    link.targetPort = site.aggregator.port;
  };
  return { world, redis, redisLink, site, link, restart };
}

/** Kills the aggregator while a write is held back. Redis then gets all of that write, or a part. */
async function killDuring(held, fleet: Fleet, site) {
  await site.aggregator.running.stop('SIGKILL');
  held.deliver(fleet.roll(0, 1) || fleet.roll(1, 99) / 100);
  held.cut();
}

export const oneAggregator = defineStory({
  name: 'aggregator',
  async setUp(world) {
    const rig = await setUp(world);
    return { ...rig, fleet: await new Fleet(world, rig.site, 'single', { ports: [rig.link.port] }).begin() };
  },
  faults: {
    async 'a lost Redis reply'({ fleet, redisLink }) {
      for (const write of [COMMIT, FOLD, COMPACTION]) {
        const trapped = redisLink.holdNext(write);
        await fleet.sample(fleet.roll(5, 20));
        if (write === COMPACTION) await fleet.stored().then(() => fleet.hastenCompaction());
        const held = await trapped;
        held.losesReplies = true;
        held.deliver();
        await held.reply(WRITTEN);
        held.cut();
        await fleet.stored();
      }
      await fleet.verify();
    },

    async 'kill -9 mid-batch'({ fleet, site, redisLink, restart }) {
      const trapped = redisLink.holdNext(COMMIT);
      await fleet.sample(30);
      await killDuring(await trapped, fleet, site);
      await restart();
      await fleet.verify();
    },

    async 'kill -9 mid-compaction'({ fleet, site, redisLink, restart }) {
      const trapped = redisLink.holdNext(COMPACTION);
      await fleet.sample(140);
      await killDuring(await trapped, fleet, site);
      await restart();
      await fleet.verify();
      // The dead one's lease runs out, and the new one finishes its work.
      await until('the compaction', async () => {
        await fleet.hastenCompaction();
        const keys = fleet.nodes.map((node) => fleet.shardOf(node).nodeKey('reports', node));
        return (await site.redis.exists(keys)) === 0;
      });
      await fleet.verify();
    },
  },
});

export const twoAggregators = defineStory({
  name: 'aggregator',
  async setUp(world) {
    const { redis, redisLink, site, link, restart } = await setUp(world);
    // Queries go to the second.
    const other = await startSite(redis.url);
    const otherLink = await startProxy(other.aggregator.port);
    const fleet = new Fleet(world, other, 'pair', { ports: [link.port, otherLink.port], answerTimeoutMs: 5000 });
    await fleet.begin();
    const moveToFirst = async () => {
      otherLink.cut();
      await fleet.sample(2);
      await fleet.stored();
    };
    return { fleet, redis, redisLink, site, restart, other, otherLink, moveToFirst };
  },
  faults: {
    async 'one frozen with a commit on its way, and resumed'({ fleet, site, redisLink, otherLink, moveToFirst }) {
      await moveToFirst();
      const trapped = redisLink.holdNext(COMMIT);
      await fleet.sample(fleet.roll(5, 20));
      const held = await trapped;
      site.aggregator.running.child.kill('SIGSTOP');
      otherLink.up = true;
      await fleet.sample(10);
      await fleet.stored();
      held.deliver();
      site.aggregator.running.child.kill('SIGCONT');
      await held.reply(ANSWERED);
      await fleet.sample(5);
      await fleet.verify();
    },

    async 'one frozen past its lease with a fold on its way, and resumed'(rig) {
      const { fleet, site, other, redisLink, otherLink } = rig;
      await rig.moveToFirst();
      await fleet.verify();
      other.aggregator.running.child.kill('SIGSTOP');
      const trapped = redisLink.holdNext(FOLD);
      await fleet.sample(1);
      const held = await trapped;
      site.aggregator.running.child.kill('SIGSTOP');
      other.aggregator.running.child.kill('SIGCONT');
      otherLink.up = true;
      await fleet.sample(20);
      await fleet.verify();
      held.deliver();
      site.aggregator.running.child.kill('SIGCONT');
      await held.reply(ANSWERED);
      await fleet.verify();
    },

    async 'a rolling restart'({ fleet, redis, site, restart, other, otherLink }) {
      await fleet.during(async () => expect(await site.aggregator.running.stop()).toBe(0), 20);
      await restart();
      await fleet.during(async () => expect(await other.aggregator.running.stop()).toBe(0), 20);
      other.aggregator = await startAggregatorOn(redis.url);
      otherLink.targetPort = other.aggregator.port;
      await fleet.verify();
    },

    async 'one of two killed'({ fleet, site, otherLink, moveToFirst }) {
      await moveToFirst();
      otherLink.up = true;
      await fleet.during(() => site.aggregator.running.stop('SIGKILL'));
      await fleet.verify();
    },
  },
});
