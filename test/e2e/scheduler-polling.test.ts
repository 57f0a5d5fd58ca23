import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { readEntries } from '../../aggregator/core/settings/scheduler-entries.js';
import { EventServiceDefinition } from '../../proto/generated/poolstat/v1/events.js';
import { SchedulerServiceDefinition as Service } from '../../proto/generated/poolstat/v1/schedulers.js';
import { temporaryDir } from '../support/cleanup.js';
import { volcanoMetrics } from '../support/fixture-volcano.js';
import { serveHttp } from '../support/http-server.js';
import { type Lab, startLab } from '../support/lab.js';
import { eventually, waitFor } from '../support/wait.js';

const NOW = Date.UTC(2026, 10, 3, 12, 0, 1);
const OFTEN = { schedulerIntervalMs: 100 };
const summaryOf = (lab: Lab) => lab.client.call(Service, 'getSchedulerSummary', {});

test('sources that are down, slow, huge, refused or not metrics are named, without secrets, and hold up no other', async () => {
  let pods = 0;
  const pages = {
    '/good': (response) => response.end(volcanoMetrics('1.12', { cycles: 1, pods: pods++ })),
    '/down': (response) => response.destroy(),
    '/slow': () => undefined,
    '/huge': (response) => response.end(Buffer.alloc(33 * 2 ** 20, '#')),
    '/refused': (response, url) => response.writeHead(401).end(url),
    '/html': (response) => response.end('<html>Sign in</html>'),
    '/other': (response) => response.end('node_load1 2\n'),
  };
  const { url } = await serveHttp((request, response) => pages[request.url.split('?')[0]](response, request.url));
  const schedulerMetrics = Object.keys(pages).map((path) => `${url.replace('//', '//me:hush@')}${path}?token=hush`);
  const lab = await startLab(NOW, { schedulerIntervalMs: 300, schedulerMetrics, schedulerTimeoutMs: 3000 });

  await eventually(async () => {
    const summary = await summaryOf(lab);
    expect(summary.schedulers).toMatchObject([{ name: 'volcano', status: 'degraded', instances: 1 }]);
    expect(summary.schedulers[0].sources.map(({ status }) => status).join(' ')).toBe(
      'ok down slow too-large refused unreadable unreadable',
    );
    expect(summary.podLatencySeconds.count).toBeGreaterThan(0);
    const { events } = await lab.client.call(EventServiceDefinition, 'listEvents', {
      category: 'scheduler',
      openOnly: true,
    });
    expect(events).toHaveLength(6);
    expect(JSON.stringify([summary, events])).not.toContain('hush');
  });
  await lab.aggregator.stop();
});

test('one aggregator of two polls, and the other carries on from its baseline', async () => {
  let pods = 100;
  const readers: string[] = [];
  const { url } = await serveHttp((request, response) => {
    readers.push(request.headers.authorization);
    response.end(volcanoMetrics('1.15', { cycles: 1, pods }));
  });
  const settingsOf = (token: string) => {
    const tokenFile = join(temporaryDir(), 'token');
    writeFileSync(tokenFile, `${token}\n`);
    return { ...OFTEN, schedulers: readEntries([{ kind: 'volcano', metrics: url, tokenFile }]) };
  };
  const first = await startLab(NOW, settingsOf('first'));
  await waitFor('a baseline', async () => (await summaryOf(first)).instances === 1);
  const second = await startLab(NOW, { ...settingsOf('second'), redisUrl: first.redisUrl });
  pods += 3;
  const before = readers.length;
  await waitFor('more polls', () => readers.length > before + 4);
  expect(new Set(readers)).toEqual(new Set(['Bearer first']));

  await first.aggregator.stop();
  pods += 4;
  await waitFor('the takeover', () => readers.filter((reader) => reader === 'Bearer second').length > 2);
  expect((await summaryOf(second)).podLatencySeconds.count).toBe(7);
  await second.aggregator.stop();
});

test('the Kubernetes API is listed in pages, and again when its watch expires; a pod between two polls counts', async () => {
  const time = (seconds: number) => new Date(NOW + seconds * 1000).toISOString();
  const pod = (name: string, waitSeconds?: number) => ({
    metadata: { name, uid: name, namespace: 'ml', creationTimestamp: time(0), resourceVersion: '2' },
    spec: { nodeName: waitSeconds && 'n1' },
    status: {
      conditions: waitSeconds && [{ type: 'PodScheduled', status: 'True', lastTransitionTime: time(waitSeconds) }],
    },
  });
  let pods = [pod('old', 1), pod('waiter')];
  const watches = [];
  const { url } = await serveHttp((request, response) => {
    const { pathname, searchParams } = new URL(request.url, 'http://api');
    const isPods = pathname.endsWith('/pods');
    if (searchParams.has('watch')) return void (isPods && watches.push(response));
    const at = Number(searchParams.get('continue'));
    const metadata = { resourceVersion: '1', continue: isPods && at + 1 < pods.length ? String(at + 1) : '' };
    response.end(JSON.stringify({ metadata, items: isPods ? [pods[at]] : [] }));
  });
  const kubeconfig = join(temporaryDir(), 'config');
  writeFileSync(kubeconfig, `contexts: [{context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: "${url}"}}]`);
  const lab = await startLab(NOW, { ...OFTEN, schedulers: readEntries([{ kind: 'kube-scheduler', kubeconfig }]) });
  await eventually(async () =>
    expect(await summaryOf(lab)).toMatchObject({ pendingPods: 1, totalJobs: 2, instances: undefined }),
  );

  pods = [pod('old', 1), pod('waiter', 400)];
  const events = [
    { type: 'ADDED', object: pod('brief', 380) },
    { type: 'DELETED', object: pod('brief', 380) },
    { type: 'ERROR', object: { code: 410, message: 'too old' } },
  ];
  (await waitFor('a watch', () => watches[0])).end(events.map((event) => JSON.stringify(event)).join('\n'));
  await eventually(async () =>
    expect(await summaryOf(lab)).toMatchObject({
      pendingPods: 0,
      totalJobs: 2,
      podLatencySeconds: { count: 2, mean: 390 },
    }),
  );
  await lab.aggregator.stop();
});
