import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, test } from '@jest/globals';
import { Redis } from 'ioredis';
import { startPrivateRedis } from '../../aggregator/store/private-redis.js';
import { silentLogger } from '../../common/log.js';
import { PACKAGE_ROOT } from '../../common/package-info.js';
import { findRedisServer } from '../../common/redis-binary.js';
import { MIB } from '../../common/units.js';
import { onCleanup, temporaryDir } from '../support/cleanup.js';
import { start } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { eventually, waitFor } from '../support/wait.js';

const serverPath = process.env.POOLSTAT_REDIS_SERVER!;

async function startIn(dataDir: string, maxMemoryBytes = 64 * MIB) {
  const redis = await startPrivateRedis({ dataDir, serverPath, maxMemoryBytes, log: silentLogger });
  onCleanup(() => redis.stop());
  return redis;
}

async function call(path: string, command: string, ...args: string[]) {
  const client = new Redis({ path, retryStrategy: null, disconnectTimeout: 0 }).on('error', () => undefined);
  return client.call(command, ...args).finally(() => client.disconnect());
}

const info = async (path: string) => String(await call(path, 'INFO'));
const pidOf = async (path: string) => Number(/process_id:(\d+)/.exec(await info(path))![1]);
const answers = (path: string) => call(path, 'PING').then(Boolean, () => false);

test('data outlives a stop, even in a folder too deep for a socket path', async () => {
  const dataDir = join(temporaryDir(), 'a deep folder '.repeat(10));
  const first = await startIn(dataDir);
  await call(first.socketPath, 'SET', 'kept', 'yes');
  const settings = await info(first.socketPath);
  for (const line of ['tcp_port:0', 'aof_enabled:1', `maxmemory:${64 * MIB}`, 'maxmemory_policy:noeviction']) {
    expect(settings).toContain(`${line}\r\n`);
  }
  const pid = await pidOf(first.socketPath);
  await first.stop();
  expect(() => process.kill(pid, 0)).toThrow('ESRCH');
  expect(await call((await startIn(dataDir)).socketPath, 'GET', 'kept')).toBe('yes');
});

test('a server that dies comes back with its data', async () => {
  const { socketPath } = await startIn(temporaryDir());
  await call(socketPath, 'SET', 'kept', 'yes');
  const pid = await pidOf(socketPath);
  process.kill(pid, 'SIGKILL');
  await waitFor('a new server', async () => (await pidOf(socketPath)) !== pid);
  await eventually(async () => expect(await call(socketPath, 'GET', 'kept')).toBe('yes'));
});

test('a server that was left running is replaced, with its data and the new settings', async () => {
  const dataDir = temporaryDir();
  const cwd = join(dataDir, 'redis');
  mkdirSync(cwd);
  const leftover = start(serverPath, ['--port', '0', '--unixsocket', 'redis.sock', '--appendonly', 'yes'], { cwd });
  await waitFor('the leftover', () => call(join(cwd, 'redis.sock'), 'SET', 'kept', 'yes'));
  const { socketPath } = await startIn(dataDir, 32 * MIB);
  expect(await leftover.exited).toBe(0);
  expect(await call(socketPath, 'GET', 'kept')).toBe('yes');
  expect(await info(socketPath)).toContain(`maxmemory:${32 * MIB}\r\n`);
});

test('the server ignores a Ctrl-C to its owner’s process group, and ends when its owner is killed', async () => {
  const dataDir = temporaryDir();
  const script = `
    import { startPrivateRedis } from '${pathToFileURL(join(PACKAGE_ROOT, 'dist/aggregator/store/private-redis.js'))}';
    process.on('SIGINT', () => console.log('interrupted'));
    const log = { debug() {}, warn: console.log, error: console.log };
    await startPrivateRedis({ ...${JSON.stringify({ dataDir, serverPath })}, maxMemoryBytes: 2 ** 26, log });
    console.log('started');`;
  const owner = start(process.execPath, ['--input-type=module', '-e', script], { detached: true });
  await owner.waitForOutput(/started/);
  const socketPath = join(dataDir, 'redis', 'redis.sock');
  const pid = await pidOf(socketPath);
  process.kill(-owner.child.pid!, 'SIGINT');
  await owner.waitForOutput(/interrupted/);
  expect(await pidOf(socketPath)).toBe(pid);
  await owner.stop('SIGKILL');
  await waitFor('the server to end', async () => !(await answers(socketPath)));
});

test('a damaged store is reported in Redis’s words and left as it is', async () => {
  const dataDir = temporaryDir();
  await (await startIn(dataDir)).stop();
  const file = join(dataDir, 'redis', 'appendonlydir', 'appendonly.aof.1.incr.aof');
  writeFileSync(file, 'not a command\r\n');
  await expect(startIn(dataDir)).rejects.toThrow(/private Redis in .* did not start .*append only file/);
  expect(readFileSync(file, 'utf8')).toBe('not a command\r\n');
});

describe('after a power cut', () => {
  const set = (key: string, value: string) =>
    `*3\r\n$3\r\nSET\r\n$${key.length}\r\n${key}\r\n$${value.length}\r\n${value}\r\n`;
  const zeros = '\0'.repeat(100_000);

  /** A store that has been rewritten once, so that it has a base and a second part, which ends with `tail`. */
  async function storeEndingIn(tail: string) {
    const dataDir = temporaryDir();
    const redis = await startIn(dataDir);
    await call(redis.socketPath, 'SET', 'old', 'yes');
    await call(redis.socketPath, 'BGREWRITEAOF');
    await waitFor('the rewrite', async () => (await info(redis.socketPath)).includes('aof_rewrite_in_progress:0'));
    await call(redis.socketPath, 'SET', 'new', 'zeros\0\0');
    await redis.stop();
    const file = join(dataDir, 'redis', 'appendonlydir', 'appendonly.aof.2.incr.aof');
    appendFileSync(file, tail);
    return { dataDir, file, before: readFileSync(file), copy: join(dataDir, 'redis', 'before-repair.aof') };
  }

  test.each([
    ['between commands', ''],
    ['in a length', '*3\r\n$'],
    ['in a value', set('torn', 'x'.repeat(50)).slice(0, -20)],
    ['in a transaction', `*1\r\n$5\r\nMULTI\r\n${set('torn', 'x')}`],
  ])('zeros that begin %s are cut, and a copy is kept', async (_where, start) => {
    const { dataDir, before, copy } = await storeEndingIn(start + zeros);
    const redis = await startIn(dataDir);
    await call(redis.socketPath, 'SET', 'later', 'yes');
    await redis.stop();
    const { socketPath } = await startIn(dataDir);
    expect(await call(socketPath, 'MGET', 'old', 'new', 'torn', 'later')).toEqual(['yes', 'zeros\0\0', null, 'yes']);
    expect(readFileSync(copy).equals(before)).toBe(true);
  });

  test('zeros with data after them are not cut, and the error says what to do', async () => {
    const { dataDir, file, before, copy } = await storeEndingIn(zeros + set('after', 'yes'));
    await expect(startIn(dataDir)).rejects.toThrow(/restore a backup.*drops all that follows the damage/);
    expect([readFileSync(file).equals(before), existsSync(copy)]).toEqual([true, false]);
  });

  test('nothing is cut unless the copy can be kept', async () => {
    const { dataDir, file, before, copy } = await storeEndingIn(zeros);
    mkdirSync(copy);
    await expect(startIn(dataDir)).rejects.toThrow(/no copy can be kept .*EISDIR/);
    expect(readFileSync(file).equals(before)).toBe(true);
  });
});

test.each([
  ['echo "Redis server v=6.2.14 sha=0"', 'it is version 6.2.14, and 7 or later is needed'],
  ['exit 1', 'it does not answer --version'],
])('a program that runs `%s` is refused', async (script, reason) => {
  const path = join(temporaryDir(), 'redis-server');
  writeFileSync(path, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  await expect(findRedisServer(path)).rejects.toThrow(reason);
});

test('the tests’ own Redis restarts on the same port and folder', async () => {
  const redis = await startRedis(['--appendonly', 'yes']);
  await redis.call('SET', 'kept', 'yes');
  await redis.kill();
  await expect(redis.call('PING')).rejects.toThrow();
  await redis.restart();
  expect(await redis.call('GET', 'kept')).toBe('yes');
});
