import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from '@jest/globals';
import { globalKey, poolKey } from '../../../aggregator/store/key-layout.js';
import { temporaryDir } from '../../support/cleanup.js';
import { start } from '../../support/processes.js';
import { freePort, startRedis, type TestRedis } from '../../support/redis.js';
import { startCluster } from '../support/cluster.js';
import { Fleet } from '../support/fleet.js';
import { startSite } from '../support/site.js';
import { defineStory, until } from '../support/story.js';

/** Kills a primary whose replica has none of what `write` stored and had acknowledged. */
async function loseWrites(primary: TestRedis, replica: TestRedis, write: () => Promise<void>): Promise<void> {
  const offsetOf = async (redis: TestRedis) =>
    Number(/^master_repl_offset:(\d+)/m.exec(String(await redis.call('INFO', 'replication')))[1]);
  replica.running.child.kill('SIGSTOP');
  await primary.call('CLIENT', 'KILL', 'TYPE', 'replica');
  const cutAt = await offsetOf(primary);
  await write();
  expect(await offsetOf(primary)).toBeGreaterThan(cutAt);
  await primary.kill();
  replica.running.child.kill('SIGCONT');
  await until('the failover', async () => /role:master/.test(String(await replica.call('INFO', 'replication'))));
  const inherited = /^second_repl_offset:(\d+)/m.exec(String(await replica.call('INFO', 'replication')))[1];
  expect(Number(inherited)).toBeLessThanOrEqual(cutAt + 1);
}

export const sentinel = defineStory({
  name: 'Redis',
  async setUp(world) {
    const primary = await startRedis(['--repl-diskless-sync-delay', '0']);
    const replica = await startRedis(['--replicaof', '127.0.0.1', `${primary.port}`]);
    await until('the copy', async () => /master_link_status:up/.test(String(await replica.call('INFO'))));
    const [port, dir] = [await freePort(), temporaryDir()];
    const lines = [
      ...['bind 127.0.0.1', `port ${port}`, `dir ${dir}`, `sentinel monitor main 127.0.0.1 ${primary.port} 1`],
      ...['sentinel down-after-milliseconds main 4000', 'sentinel failover-timeout main 10000'],
    ];
    writeFileSync(join(dir, 'sentinel.conf'), lines.join('\n'));
    const args = [join(dir, 'sentinel.conf'), '--sentinel'];
    await start(process.env.POOLSTAT_REDIS_SERVER, args, { env: { LC_ALL: 'C' } }).waitForOutput(/\+slave/);
    const site = await startSite(`redis+sentinel://127.0.0.1:${port}/main`);
    return { primary, replica, fleet: await new Fleet(world, site, 'sentinel').begin() };
  },
  faults: {
    async 'a Sentinel failover that loses acknowledged writes'({ fleet, primary, replica }) {
      await fleet.during(() => fleet.hastenCompaction(), 10);
      await loseWrites(primary, replica, async () => {
        await fleet.sample(fleet.roll(10, 30));
        await fleet.verify();
      });
      await fleet.sample(5);
      await fleet.verify();
    },
  },
});

export const cluster = defineStory({
  name: 'Redis',
  async setUp(world) {
    const servers = await startCluster();
    const site = await startSite(servers.url);
    return { world, servers, site, fleet: await new Fleet(world, site, 'spread', { nodeCount: 3 }).begin() };
  },
  faults: {
    async 'a Cluster resharding under load'({ fleet, servers }) {
      const keys = [fleet.shardOf(fleet.nodes[0]).key('slots'), poolKey('spread', ''), globalKey('')];
      await fleet.verify();
      for (const key of keys) {
        await fleet.during(() => servers.moveSlot(key, () => fleet.hastenCompaction().catch(() => undefined)), 15);
      }
      await fleet.verify();
    },

    async 'a Cluster failover that loses buckets or a shard'({ fleet, servers }) {
      const primary = await servers.ownerOf(
        fleet.roll(0, 1) ? poolKey('spread', '') : fleet.shardOf(fleet.nodes[0]).key('slots'),
      );
      const replica = await servers.addReplica(primary);
      await loseWrites(primary, replica, async () => {
        await fleet.sample(20);
        await fleet.verify();
      });
      servers.replace(primary, replica);
      await fleet.sample(5);
      await fleet.verify();
    },

    async 'a Cluster failover that loses the records of a new pool and its nodes'({ world, servers, site, fleet }) {
      const primary = await servers.ownerOf(globalKey(''));
      const replica = await servers.addReplica(primary);
      // A node whose shard is elsewhere loses nothing that its commits would notice.
      const late = new Fleet(world, site, 'late', { nodeCount: 4 });
      late.spawn();
      await loseWrites(primary, replica, async () => void (await late.begin()));
      await Promise.all([fleet, late].map((one) => one.sample(5).then(() => one.verify())));
      await late.kill();
    },
  },
});
