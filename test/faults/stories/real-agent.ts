import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from '@jest/globals';
import { shardOf } from '../../../aggregator/store/key-layout.js';
import { temporaryDir } from '../../support/cleanup.js';
import { startAgentProcess } from '../../support/stack.js';
import { expectSameAnswers, nodeAt } from '../support/compare.js';
import { USUAL_HOST } from '../support/fleet.js';
import { PATIENCE_MS } from '../support/patience.js';
import { startProxy } from '../support/proxy.js';
import { POOL_SHARDS } from '../support/site.js';
import { defineStory, dice, until } from '../support/story.js';

/** What poolstat-agent measures cannot be scripted, so the undisturbed run is its final spool, sent in one go. */
export const realAgent = defineStory({
  name: 'agent',
  setUp: async (world) => ({ world, link: await startProxy(world.shared.aggregator.port) }),
  faults: {
    async 'poolstat-agent itself, killed and cut off'({ world: { shared, calm, calmAgent }, link }) {
      const [node, pool, dataDir, roll] = ['real-host', 'real', temporaryDir(), dice('real')];
      const start = () =>
        startAgentProcess(`127.0.0.1:${link.port}`, ['--node-name', node, '--pool', pool], { dataDir });
      const accepted = async (site = shared) =>
        (await nodeAt(site, node).catch(() => undefined))?.delivery.accepted ?? 0;
      const more = async (count: number) => {
        const wanted = (await accepted()) + count;
        await until('more reports', async () => (await accepted()) >= wanted);
      };
      let agent = start();
      await more(roll(1, 3));
      link.loseReplies();
      await more(1);
      await agent.stop('SIGKILL');
      link.cut();
      agent = start();
      await agent.waitForOutput(/reports wait in the spool/, PATIENCE_MS);
      link.up = true;
      await more(roll(2, 4));
      await agent.stop('SIGKILL');
      agent = start();
      await agent.waitForOutput(/connected/, PATIENCE_MS);
      await more(3);
      // So few reports of a second each can miss the end of every slot, and leave no bucket to compare.
      const slots = shardOf({ name: pool, shards: POOL_SHARDS }, node).key('slots');
      await until('a report that counts in a slot', async () => (await shared.redis.exists(slots)) === 1);
      expect(await agent.stop()).toBe(0);

      const folder = temporaryDir();
      cpSync(join(dataDir, 'spool'), folder, { recursive: true });
      const place = { node, pool, folder, ports: [calm.aggregator.port], seed: 0, startMs: 0 };
      const epochs = await calmAgent.ask('open', { ...USUAL_HOST, ...place });
      const spooled = epochs.reduce((sum, { lastSequence }) => sum + lastSequence, 0);
      await until('the undisturbed run', async () => (await accepted(calm)) === spooled);
      expect((await nodeAt(shared, node)).delivery).toEqual({ accepted: spooled, refused: 0, repeated: 0, dropped: 0 });
      await expectSameAnswers(shared, calm, { pools: [pool], nodes: [node], untilMs: Date.now() });
    },
  },
});
