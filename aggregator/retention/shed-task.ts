import { SECOND_MS } from '../../common/units.js';
import type { Context, Task } from '../core/context.js';
import { DETAILS, needsShedding } from '../model/shedding.js';
import { type Shard, shardsOf } from '../store/key-layout.js';

/** Looking for something to give up reads every node's keys. */
const PAUSE_WHEN_EXHAUSTED_MS = 10 * SECOND_MS;

/** Gives up the oldest fine detail while Redis is nearly full. Stored times give the order, and only memory the amount. */
export function shedTask(context: Context): Task {
  const { store, settings } = context;
  /** The run ids of the servers that need room. */
  let crowded = new Set<string>();
  let exhaustedMs = -Infinity;

  async function isAnyCrowded(): Promise<boolean> {
    const servers = (await store.servers.info()).filter((server) => needsShedding(server, crowded.has(server.runId)));
    crowded = new Set(servers.map(({ runId }) => runId));
    return crowded.size > 0;
  }

  return {
    name: 'shed',
    intervalMs: SECOND_MS,
    async run(signal) {
      if (settings.noShedding || performance.now() - exhaustedMs < PAUSE_WHEN_EXHAUSTED_MS) return;
      if (!(await isAnyCrowded())) return;
      // Trimming's lease, as both change the same keys, and a restore waits for it.
      await store.leases.withLease({ work: 'trim' }, async (lease) => {
        const shards = await placeShards(context);
        do {
          const onCrowded = shards.filter(({ runId }) => crowded.has(runId));
          const outcome = await shedOldest(context, onCrowded);
          if (outcome === 'exhausted') exhaustedMs = performance.now();
          if (outcome !== 'shed') return;
        } while (!signal.aborted && lease.hasTime() && (await isAnyCrowded()));
      });
    },
  };
}

interface PlacedShard {
  shard: Shard;
  nodes: string[];
  /** Of the server that holds it. In a Cluster, the other servers' shards lose nothing. */
  runId: string;
}

async function placeShards({ store }: Context): Promise<PlacedShard[]> {
  const place = async (shard: Shard): Promise<PlacedShard> => ({
    shard,
    nodes: await store.compacted.nodes(shard),
    runId: await store.servers.runIdOf(shard),
  });
  return Promise.all([...(await store.pools.all()).values()].flatMap(shardsOf).map(place));
}

/** One step: the oldest slice of the first detail that any of the shards still has. */
async function shedOldest({ store, now }: Context, shards: PlacedShard[]): Promise<'shed' | 'frozen' | 'exhausted'> {
  const nowMs = now();
  for (const { name, sliceMs } of DETAILS) {
    const oldest = await Promise.all(
      shards.map(({ shard, nodes }) => store.shedding.oldestMs(shard, nodes, name, nowMs)),
    );
    const throughMs = Math.min(...oldest) + sliceMs;
    if (throughMs === Infinity) continue;
    for (const [at, { shard, nodes }] of shards.entries()) {
      if (oldest[at]! > throughMs) continue;
      if (!(await store.shedding.shed(shard, nodes, name, throughMs, nowMs))) return 'frozen';
    }
    return 'shed';
  }
  return 'exhausted';
}
