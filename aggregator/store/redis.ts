import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { messageOf, PoolstatError } from '../../common/errors.js';
import type { Logger } from '../../common/log.js';
import { nameClusterNodes, sentinelTlsOptions, tlsTo } from './redis-tls.js';
import type { RedisTarget } from './redis-url.js';

export type RedisClient = Redis | Cluster;

const COMMAND_TIMEOUT_MS = 10_000;
const retryDelayMs = (attempt: number): number => Math.min(attempt * 100, 1000);

/**
 * Nothing is queued while Redis is away and nothing is sent twice: the agents hold the backlog, and a command whose
 * reply was lost may have run.
 */
export function createRedisClient(target: RedisTarget, caPem: string | undefined): RedisClient {
  const tls = target.tls ? { ca: caPem } : undefined;
  const shared = {
    username: target.username,
    password: target.password,
    tls,
    autoResendUnfulfilledCommands: false,
    maxRetriesPerRequest: 0,
    commandTimeout: COMMAND_TIMEOUT_MS,
    // Drops a connection that has gone silent, so that the next one can find the new primary.
    socketTimeout: COMMAND_TIMEOUT_MS,
    connectTimeout: 5000,
    reconnectOnError: (error: Error) => error.message.startsWith('READONLY'),
  } satisfies RedisOptions;
  const eager = { lazyConnect: true, enableOfflineQueue: false };
  if (target.mode === 'cluster') {
    const cluster = new Cluster(target.addresses, {
      ...eager,
      redisOptions: shared,
      clusterRetryStrategy: retryDelayMs,
      slotsRefreshInterval: 5000,
      slotsRefreshTimeout: 5000,
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
      // A certificate names the host, so it must not be resolved first.
      ...(tls && { dnsLookup: (host, done) => done(null, host) }),
    });
    if (tls) nameClusterNodes(cluster, caPem);
    return cluster;
  }
  const options = { ...shared, ...eager, retryStrategy: retryDelayMs };
  if (target.mode === 'socket') return new Redis({ ...options, path: target.path });
  if (target.mode === 'single') {
    const { host, port } = target.addresses[0]!;
    return new Redis({ ...options, host, port, db: Number(target.path), tls: tls && tlsTo(host, caPem) });
  }
  return new Redis({
    ...options,
    sentinels: target.addresses,
    name: target.path,
    failoverDetector: true,
    sentinelRetryStrategy: retryDelayMs,
    sentinelCommandTimeout: 2000,
    sentinelUsername: target.username,
    sentinelPassword: target.password,
    ...(tls && sentinelTlsOptions(caPem)),
  });
}

/** Connects, or fails with the cause and what to do. Afterwards the client reconnects by itself. */
export async function connectRedis(client: RedisClient, description: string, log: Logger): Promise<void> {
  let cause: string | undefined;
  let connected = false;
  let refuse: () => void = () => undefined;
  const refused = new Promise<never>((_resolve, reject) => (refuse = () => reject(new Error('refused'))));
  client.on('error', (error: Error) => {
    if (connected && cause === undefined) log.warn('lost Redis; reconnecting', { error: error.message });
    cause = error.message;
    if (!connected) refuse();
  });
  client.on('ready', () => {
    if (connected && cause !== undefined) log.info('Redis is back');
    cause = undefined;
  });
  try {
    await Promise.race([client.connect(), refused]);
    await client.ping();
    connected = true;
  } catch (error) {
    client.disconnect();
    const reason = cause ?? messageOf(error);
    const remedy = /WRONGPASS|NOAUTH|NOPERM/.test(reason)
      ? 'check the user in --redis-url and the password in --redis-password-file'
      : 'start it, correct --redis-url, or leave that out to run a private Redis';
    throw new PoolstatError('unavailable', `cannot use Redis at ${description} (${reason}); ${remedy}`);
  }
}

/** Every server that holds a part of the data. */
export function primariesOf(client: RedisClient): Redis[] {
  return client instanceof Cluster ? client.nodes('master') : [client];
}

/** A pipeline's or a transaction's replies. Either one resolves even when a command in it failed. */
export function repliesOf(results: [Error | null, unknown][] | null): unknown[] {
  return (results ?? []).map(([error, reply]) => {
    if (error) throw error;
    return reply;
  });
}
