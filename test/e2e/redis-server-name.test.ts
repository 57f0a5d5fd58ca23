import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import { expect, test } from '@jest/globals';
import { createAuthority, issueServerCertificate } from '../../aggregator/server/certificates.js';
import { DAY_MS } from '../../common/units.js';
import { onCleanup } from '../support/cleanup.js';
import { fileOf } from '../support/keyed-lab.js';
import { startLab } from '../support/lab.js';
import { start } from '../support/processes.js';
import { freePort, startRedis } from '../support/redis.js';
import { waitFor } from '../support/wait.js';

const TLS_HANDSHAKE = 0x16;
const validity = { fromMs: Date.now() - DAY_MS, untilMs: Date.now() + DAY_MS };
const authority = await createAuthority(validity);
const { certificate, privateKey } = await issueServerCertificate(authority, ['localhost', '127.0.0.1'], validity);

function relay(socket, port: number) {
  const onward = connect(port, '127.0.0.1');
  socket.on('error', () => onward.destroy()).pipe(onward);
  onward.on('error', () => socket.destroy()).pipe(socket);
  onCleanup(() => void socket.destroy());
  return onward;
}

async function listen(server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onCleanup(() => void server.close());
  return server.address().port;
}

/** Ends TLS in front of a server, and notes each name that was asked for. A Sentinel's plain connections pass too. */
async function frontOf(port: number) {
  const names = new Set();
  const secure = createTlsServer({ cert: certificate, key: privateKey }, (socket) => {
    names.add(socket.servername);
    relay(socket, port);
  });
  const securePort = await listen(secure);
  const front = createServer((socket) => {
    socket.on('error', () => undefined);
    socket.once('data', (first) => relay(socket, first[0] === TLS_HANDSHAKE ? securePort : port).write(first));
  });
  return { names, port: await listen(front) };
}

const open = (redisUrl: string) => startLab(Date.now(), { redisUrl, redisCaFile: fileOf(authority.certificate) });

test.each([
  ['localhost', 'localhost'],
  ['127.0.0.1', false],
])('one Redis at %s is sent the name %s', async (host, name) => {
  const front = await frontOf((await startRedis()).port);
  await open(`rediss://${host}:${front.port}`);
  expect([...front.names]).toEqual([name]);
});

test.each([
  ['localhost', '127.0.0.1', ['localhost', false]],
  ['127.0.0.1', 'localhost', [false, 'localhost']],
])('a Sentinel at %s and its primary at %s are each sent their own name', async (sentinelHost, primaryHost, names) => {
  const primary = await frontOf((await startRedis()).port);
  const port = await freePort();
  const lines = ['resolve-hostnames yes', 'announce-hostnames yes', `monitor main ${primaryHost} ${primary.port} 1`];
  const file = fileOf(`bind 127.0.0.1\nport ${port}\n${lines.map((line) => `sentinel ${line}\n`).join('')}`);
  const running = start(process.env.POOLSTAT_REDIS_SERVER, [file, '--sentinel'], { env: { LC_ALL: 'C' } });
  await running.waitForOutput(/\+monitor/);
  const sentinel = await frontOf(port);
  await open(`rediss+sentinel://${sentinelHost}:${sentinel.port}/main`);
  expect([...sentinel.names, ...primary.names]).toEqual(names);
});

test('a Cluster’s seed and the node that it names are each sent their own name', async () => {
  const redis = await startRedis([
    ...['--cluster-enabled', 'yes', '--cluster-port', String(await freePort())],
    ...['--cluster-announce-hostname', 'localhost', '--cluster-preferred-endpoint-type', 'hostname'],
  ]);
  const [seed, node] = [await frontOf(redis.port), await frontOf(redis.port)];
  await redis.call('CONFIG', 'SET', 'cluster-announce-port', node.port);
  await redis.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16_383);
  await waitFor('the Cluster', async () => /cluster_state:ok/.test(await redis.call('CLUSTER', 'INFO')));
  await open(`rediss+cluster://127.0.0.1:${seed.port}`);
  expect([...seed.names, ...node.names]).toEqual([false, 'localhost']);
});
