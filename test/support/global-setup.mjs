import { findRedisServer } from '../../dist/common/redis-binary.js';

export default async function setUp() {
  process.env.POOLSTAT_REDIS_SERVER =
    (await findRedisServer(process.env.POOLSTAT_REDIS_SERVER || undefined)) ??
    (await (await import('../../dist/cli/local/fetch-redis.js')).ensureRedisServer(undefined, console.error));
}
