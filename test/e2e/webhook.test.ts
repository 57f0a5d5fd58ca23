import { createHmac } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterEach, expect, test } from '@jest/globals';
import { webhookSettings } from '../../aggregator/core/settings/webhook.js';
import { type EventScope, feedKey, putEvent } from '../../aggregator/store/events.js';
import { shardsOf } from '../../aggregator/store/key-layout.js';
import { Transaction } from '../../aggregator/store/transaction.js';
import { Event } from '../../proto/generated/poolstat/v1/events.js';
import { PoolServiceDefinition as Pools } from '../../proto/generated/poolstat/v1/pools.js';
import { temporaryDir } from '../support/cleanup.js';
import { serveHttp } from '../support/http-server.js';
import { type Lab, report, startLab } from '../support/lab.js';
import { startRedis } from '../support/redis.js';
import { startAggregatorProcess } from '../support/stack.js';
import { eventually, waitFor } from '../support/wait.js';

const NOW = Date.UTC(2026, 10, 3, 12);

interface Received {
  headers: IncomingHttpHeaders;
  body: string;
  message: { id: string; type: string; simulated: boolean; event: Event };
}

/** `answer` gives a status, or nothing to deal with the response itself. */
async function startReceiver() {
  const receiver = {
    tries: [] as Received[],
    taken: [] as Received[],
    answer: (() => 204) as (received: Received, response: ServerResponse) => number | void,
    kinds: () => receiver.taken.map(({ message }) => message.event.kind),
  };
  const server = await serveHttp(async (request, response) => {
    const body = await text(request);
    const received = { headers: request.headers, body, message: JSON.parse(body) };
    receiver.tries.push(received);
    const status = receiver.answer(received, response);
    if (!status) return;
    if (status < 300) receiver.taken.push(received);
    response.writeHead(status, { location: '/elsewhere' }).end(`about ${request.url}`);
  });
  return Object.assign(receiver, server);
}

function fileOf(content: string | Buffer): string {
  const path = join(temporaryDir(), 'file');
  writeFileSync(path, content);
  return path;
}

const metricsOf = async ({ url }: { url: string }) => (await fetch(`${url}/metrics?collect=aggregator`)).text();
const untilMetric = (aggregator: { url: string }, line: string) =>
  eventually(async () => expect(await metricsOf(aggregator)).toContain(`\npoolstat_webhook_${line}\n`));

let sending: Lab | undefined;
afterEach(() => sending?.aggregator.stop());

async function startSending(settings: Parameters<typeof startLab>[1]): Promise<Lab> {
  sending = await startLab(NOW, { webhookMaxBackoffMs: 20, ...settings });
  await untilMetric(sending, 'failing 0');
  return sending;
}

const record = (lab: Lab, kind: string, severity = 'info') =>
  lab.store.events.record({ category: 'admin', kind, severity, message: kind }, lab.nowMs);

test("a fault's start and end arrive in order, signed, and the past is not sent", async () => {
  const receiver = await startReceiver();
  const earlier = await startLab(NOW);
  await record(earlier, 'before-the-webhook');
  const secret = Buffer.from('0123456789abcdef0123456789abcdef');
  const webhookTokenFile = fileOf('\ufefffirst\r\n');
  const lab = await startSending({
    ...{ redisUrl: earlier.redisUrl, webhookUrl: receiver.url, webhookTokenFile },
    webhookSecretFile: fileOf(`whsec_${secret.toString('base64')}\n`),
  });

  const fault = { deviceId: 'g0', kind: 'device-lost', severity: 'critical', message: 'GPU 0 失联' };
  const reports = [[fault], [fault], []].map((faults, at) =>
    report(NOW + (at - 3) * 10_000, NOW + (at - 2) * 10_000, { sample: { faults } }),
  );
  await lab.send('node1', reports);
  await waitFor('both messages', () => receiver.taken.length === 2);
  const event = { ...fault, node: 'node1', pool: 'default', startMs: NOW - 20_000 };
  const [start, end] = receiver.taken.map(({ message }) => message);
  expect(start).toMatchObject({ type: 'event.started', simulated: false, event: { ...event, endMs: null } });
  expect(end).toMatchObject({ type: 'event.ended', event: { ...event, id: start.event.id, endMs: NOW } });
  expect(end.id).not.toBe(start.id);
  for (const { headers, body, message } of receiver.taken) {
    const signed = `${message.id}.${NOW / 1000}.${body}`;
    expect(headers).toMatchObject({
      ...{ authorization: 'Bearer first', 'webhook-id': message.id, 'webhook-timestamp': String(NOW / 1000) },
      'webhook-signature': `v1,${createHmac('sha256', secret).update(signed).digest('base64')}`,
    });
  }

  writeFileSync(webhookTokenFile, 'second');
  await record(lab, 'later');
  expect((await waitFor('a third', () => receiver.taken[2])).headers.authorization).toBe('Bearer second');
});

test('a receiver that hangs, resets, redirects or refuses gets the same message again, and ingest goes on', async () => {
  const receiver = await startReceiver();
  const lab = await startSending({ webhookUrl: receiver.url, webhookTimeoutMs: 500 });
  const troubles = [() => undefined, (response) => void response.destroy(), () => 307, () => 401, () => 429];
  receiver.answer = (_received, response) => (troubles.shift() ?? (() => 503))(response);
  for (const kind of ['one', 'two']) await record(lab, kind);
  await lab.send('node1', [report(NOW - 10_000, NOW)]);
  await waitFor('many tries', () => receiver.tries.length > 15);
  await untilMetric(lab, 'failing 1');
  expect(new Set(receiver.tries.map(({ body }) => body)).size).toBe(1);

  receiver.answer = () => 200;
  await untilMetric(lab, 'messages_total{outcome="delivered"} 2');
  expect([...new Set(receiver.kinds())]).toEqual(['one', 'two']);
  expect(receiver.requests).not.toContain('/elsewhere');
});

test('pauses between tries grow, and last as long as Retry-After asks', async () => {
  const receiver = await startReceiver();
  const lab = await startSending({ webhookUrl: receiver.url, webhookMaxBackoffMs: 60_000 });
  const timesMs: number[] = [];
  receiver.answer = (_received, response) => {
    if (timesMs.push(performance.now()) === 1) response.setHeader('retry-after', '2');
    return 503;
  };
  await record(lab, 'one');
  await waitFor('three tries', () => timesMs.length === 3);
  expect(Math.min(timesMs[1] - timesMs[0], timesMs[2] - timesMs[1])).toBeGreaterThanOrEqual(2000);
});

test('a message that is always rejected is skipped and counted, and lesser events are not sent', async () => {
  const receiver = await startReceiver();
  const lab = await startSending({ webhookUrl: receiver.url, webhookSeverity: 'warning' });
  receiver.answer = ({ message }) => (message.event.kind === 'disliked' ? 422 : 200);
  await record(lab, 'disliked', 'warning');
  await record(lab, 'minor', 'info');
  await record(lab, 'next', 'critical');
  await untilMetric(lab, 'messages_total{outcome="delivered"} 1');
  await untilMetric(lab, 'messages_total{outcome="rejected"} 1');
  expect([receiver.tries.length, receiver.kinds()]).toEqual([11, ['next']]);
});

test('a backlog over several shards arrives oldest first, and what was trimmed meanwhile is counted', async () => {
  const receiver = await startReceiver();
  const lab = await startSending({ webhookUrl: receiver.url });
  receiver.answer = () => 503;
  const [shard] = shardsOf(await lab.store.pools.ensure('a', NOW));
  const store = async (scope: EventScope, kinds: string[]) => {
    const transaction = new Transaction();
    for (const kind of kinds) putEvent(transaction, scope, Event.create({ id: kind, kind, endMs: NOW }));
    await transaction.run(lab.redis());
    const storedMs = Date.now();
    await waitFor('a later millisecond', () => Date.now() > storedMs);
  };
  const many = Array.from({ length: 150 }, (_, at) => `event-${at}`);
  await store(shard, many);
  await store('global', ['last']);
  await lab.redis().xtrim(feedKey(shard), 'MAXLEN', 120);
  await untilMetric(lab, 'messages_total{outcome="lost"} 30');
  receiver.answer = () => 200;
  await untilMetric(lab, 'messages_total{outcome="delivered"} 121');
  expect(receiver.kinds()).toEqual([...many.slice(30), 'last']);
  await untilMetric(lab, 'messages_total{outcome="lost"} 30');
});

test('of two aggregators one sends; killed midway, the other repeats that message; no log holds a secret', async () => {
  const [receiver, redis] = await Promise.all([startReceiver(), startRedis()]);
  const start = (name: string) =>
    startAggregatorProcess([
      ...['--redis-url', redis.url, '--log-level', 'debug', '--webhook-timeout', '3s'],
      ...['--webhook-max-backoff', '20ms', '--webhook-url-file', fileOf(`${receiver.url}/hush-hush?key=hush-hush\n`)],
      ...['--webhook-token-file', fileOf(`hush-hush-${name}`)],
    ]);
  const first = await start('first');
  await untilMetric(first, 'failing 0');
  const second = await start('second');
  receiver.answer = ({ headers, message }) => {
    if (headers.authorization.endsWith('first') && message.event.pool === 'c')
      return void first.running.child.kill('SIGKILL');
    return receiver.tries.length === 1 ? 500 : 200;
  };
  const pools = ['a', 'b', 'c', 'd'];
  for (const name of pools) await second.client.call(Pools, 'createPool', { name });
  await untilMetric(second, 'messages_total{outcome="delivered"} 4');

  const tries = receiver.tries.map(
    ({ headers, message }) => `${headers.authorization.slice(17)} ${message.event.pool}`,
  );
  expect([...new Set(tries)]).toEqual(['first a', 'first b', 'first c', 'second c', 'second d']);
  expect(new Set(receiver.tries.map(({ message }) => message.id)).size).toBe(4);
  expect(receiver.requests[0]).toBe('/hush-hush?key=hush-hush');
  expect(first.running.stderr).toContain('reason="it answered 500"');
  expect(first.running.stderr + second.running.stderr).not.toContain('hush');
});

const OPEN = { webhookUrl: 'http://127.0.0.1:1/' };

test.each([
  [{ webhookUrlFile: '127.0.0.1:1/hush' }, /must be one http:\/\/ or https:\/\/ URL/],
  [{ webhookUrlFile: 'http://a:hush@127.0.0.1:1/', webhookTokenFile: 'hush' }, /cannot be used too/],
  [{ ...OPEN, webhookUrlFile: 'http://127.0.0.1:1/hush' }, /not both/],
  [{ ...OPEN, webhookTokenFile: 'hush\nhush' }, /must hold one word/],
  [{ ...OPEN, webhookSecretFile: 'hush' }, /at least 16 bytes/],
  [{ ...OPEN, webhookCaFile: 'hush' }, /no certificate/],
  [{ webhookTokenFile: 'hush' }, /need --webhook-url/],
])('%j stops the start, with the reason and without the secret', async (given, reason) => {
  const settings = Object.entries(given).map(([key, value]) => [key, key.endsWith('File') ? fileOf(value) : value]);
  const { message } = await startLab(NOW, Object.fromEntries(settings)).catch((error) => error);
  expect(message).toMatch(reason);
  expect(message).not.toContain('hush');
});

test('a URL that may be a secret is refused as an argument, and not repeated', () => {
  const { webhookUrl, webhookUrlFile } = webhookSettings;
  for (const url of ['http://127.0.0.1:1/?key=hush', 'http://a:hush@127.0.0.1:1/']) {
    expect(() => webhookUrl.read(url)).toThrow(/^(?!.*hush).*use --webhook-url-file/);
    expect(() => webhookUrlFile.read(url)).toThrow(/^(?!.*hush).*not the URL/);
  }
});
