import { PoolstatError } from '../../common/errors.js';
import { IngestServiceDefinition } from '../../proto/generated/poolstat/v1/ingest.js';
import type { Context, Feature, Task } from '../core/context.js';
import { defineService } from '../core/service.js';
import { checkAgent } from './admission.js';
import { AgentStream, type Ingest } from './agent-stream.js';
import { Committer } from './committer.js';
import { doubtError } from './counting-rules.js';
import { WINDOW_BYTES } from './limits.js';

export function ingestFeature(context: Context): Feature {
  const committers = new Map<string, Committer>();
  const streams = new Set<AgentStream>();
  const ingest: Ingest = {
    context,
    streams,
    committerOf(shard) {
      if (!committers.has(shard.prefix)) committers.set(shard.prefix, new Committer(context, shard));
      return committers.get(shard.prefix)!;
    },
    windowBytes: () =>
      Math.floor(Math.min(WINDOW_BYTES.max, Math.max(WINDOW_BYTES.min, WINDOW_BYTES.shared / (streams.size || 1)))),
  };
  return {
    services: [
      defineService(IngestServiceDefinition, {
        streamReports: { access: 'report', duplex: (stream, call) => new AgentStream(ingest, stream, call) },
        checkAgent: { access: 'report', readOnly: true, unary: (request, call) => checkAgent(context, request, call) },
      }),
    ],
    tasks: [followNodeStates(context, streams), followFailovers(context, streams), followDoubts(context, streams)],
    stop() {
      for (const stream of streams) stream.fail(new PoolstatError('unavailable', 'the aggregator is stopping'));
    },
  };
}

/**
 * A stream's next commit notices what its own shard has lost, but not the loss of its node's or its pool's record, nor
 * of reports for a pool that it has left. So after a failover every agent says hello again.
 */
function followFailovers({ store }: Context, streams: Set<AgentStream>): Task {
  let followed: string | undefined;
  return {
    name: 'failovers',
    intervalMs: 5000,
    async run() {
      const servers = await store.servers.identity();
      if (servers !== (followed ?? servers)) {
        const error = new PoolstatError(
          'unavailable',
          'Redis has restarted or failed over; starting over from its cursors',
        );
        for (const stream of streams) stream.fail(error);
      }
      followed = servers;
    },
  };
}

/** When the clock comes into doubt, every agent says hello again, and so tells what its own clock reads. */
function followDoubts({ clock }: Context, streams: Set<AgentStream>): Task {
  return {
    name: 'clock-doubts',
    intervalMs: 1000,
    run() {
      if (clock.isInDoubt()) for (const stream of streams) stream.fail(doubtError());
      return Promise.resolve();
    },
  };
}

/** Brings open streams in line with changes that operators make through any aggregator. */
function followNodeStates({ store }: Context, streams: Set<AgentStream>): Task {
  let followed: string | null = null;
  return {
    name: 'node-states',
    intervalMs: 1000,
    async run() {
      const revision = await store.directory.statesRevision();
      if (revision === followed) return;
      const nodes = await store.directory.all();
      for (const stream of streams) {
        const record = stream.hello && nodes.get(stream.hello.node);
        if (record) stream.applyState(record);
      }
      followed = revision;
    },
  };
}
