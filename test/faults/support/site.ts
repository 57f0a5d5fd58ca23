import { parseRedisUrl } from '../../../aggregator/store/redis-url.js';
import { connectRedis, createRedisClient } from '../../../aggregator/store/redis.js';
import { silentLogger } from '../../../common/log.js';
import { onCleanup, temporaryDir } from '../../support/cleanup.js';
import { runProgram, startProgram } from '../../support/processes.js';
import { clientOf } from '../../support/stack.js';
import { PATIENCE_MS } from './patience.js';

export const POOL_SHARDS = 3;

/** The real aggregator program on a given Redis. A crowded machine can take minutes to start it. */
export async function startAggregatorOn(redisUrl: string, env = {}) {
  const running = startProgram(
    'aggregator',
    [
      ...['--grpc-listen', '127.0.0.1:0', '--http-listen', '127.0.0.1:0', '--data-dir', temporaryDir(), '--no-auth'],
      ...['--redis-url', redisUrl, '--pool-shards', `${POOL_SHARDS}`],
    ],
    { env },
  );
  const [, grpc, port, http] = await running.waitForOutput(/listening grpc="(.+?:(\d+))" http="(.+?)"/, PATIENCE_MS);
  const cli = (...words: string[]) => runProgram('cli', ['--address', grpc, ...words]);
  return { running, port: Number(port), url: `http://${http}`, client: clientOf(grpc), cli };
}

/** A store, with the aggregator that answers the tests' queries and a direct line to Redis. */
export async function startSite(redisUrl: string, aggregatorsRedisUrl = redisUrl, env = {}) {
  const redis = createRedisClient(parseRedisUrl(redisUrl), undefined);
  onCleanup(() => redis.disconnect());
  await connectRedis(redis, redisUrl, silentLogger);
  return { redis, aggregator: await startAggregatorOn(aggregatorsRedisUrl, env) };
}

export type Site = Awaited<ReturnType<typeof startSite>>;
