import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { onCleanup, temporaryDir } from '../../../../../test/support/cleanup.js';
import { serveHttp } from '../../../../../test/support/http-server.js';
import { Reader } from '../../polling/reader.js';
import { kubernetesSource } from './source.js';

const GPU = 'nvidia.com/gpu';
const DRA = '/apis/resource.k8s.io/v1';
const KUEUE = '/apis/kueue.x-k8s.io';
let made = 0;

const object = (name: string, metadata = {}) => ({ name, uid: `uid-${++made}`, namespace: 'ml', ...metadata });
const controlledBy = (kind: string, name: string) => ({
  ownerReferences: [{ kind, name, uid: name, controller: true }],
});
const pod = (requests: object, metadata = {}, spec = {}, status = {}) => ({
  metadata: object('pod', metadata),
  spec: { containers: [{ name: 'main', resources: { requests } }], ...spec },
  status,
});
const node = (capacity: object, labels = {}, annotations = {}) => ({
  metadata: object('n1', { labels, annotations }),
  status: { capacity, allocatable: capacity, conditions: [{ type: 'Ready', status: 'True' }] },
});

/** One reading of an API with these lists. A number is a status. */
async function readCluster(nodes: object[], pods: object[], more: Record<string, unknown> = {}) {
  const routes = { '/api/v1/nodes': nodes, '/api/v1/pods': pods, ...more };
  const { url } = await serveHttp((request, response) => {
    const { pathname, searchParams } = new URL(request.url, 'http://api');
    const answer = routes[pathname] ?? 404;
    if (typeof answer === 'number') response.writeHead(answer).end('refused');
    else if (!searchParams.has('watch'))
      response.end(JSON.stringify(Array.isArray(answer) ? { metadata: {}, items: answer } : answer));
  });
  const kubeconfig = join(temporaryDir(), 'config');
  writeFileSync(kubeconfig, JSON.stringify({ contexts: [{ context: {} }], clusters: [{ cluster: { server: url } }] }));
  const reader = new Reader(kubernetesSource({ kubeconfig, isVolcano: false, ownerLabel: 'owner' }), 60_000, Date.now);
  onCleanup(() => reader.rest());
  await reader.refresh();
  return { ...reader.latest.observation, state: reader.latest.state };
}

const product = (name: string) => ({ 'nvidia.com/gpu.product': name });
const SINGLE = node({ [GPU]: '56' }, { ...product('NVIDIA-H100-80GB-HBM3-MIG-1g.10gb'), 'nvidia.com/gpu.count': '56' });
const HAMI = node(
  { [GPU]: '20' },
  {},
  { 'hami.io/node-nvidia-register': 'GPU-a,10,80000,100,NVIDIA-H100,0,true:GPU-b,10,80000,100,NVIDIA-H100,0,true:' },
);

describe('cards are counted, not their slices', () => {
  test.each([
    ['MIG under one name', 8, SINGLE],
    ['MIG that memory limits', 2, node({ [GPU]: '8' }, product('NVIDIA-H200-MIG-1g.35gb'))],
    [
      'time slices of MIG',
      1,
      node({ [GPU]: '4' }, { ...product('A100-SXM4-40GB-MIG-3g.20gb-SHARED'), 'nvidia.com/gpu.replicas': '2' }),
    ],
    [
      'mixed MIG',
      3,
      node(
        { [GPU]: '1', 'nvidia.com/mig-3g.40gb': '2', 'nvidia.com/mig-1g.10gb': '8' },
        { 'nvidia.com/gpu.count': '3' },
      ),
    ],
    ['time slices', 4, node({ [GPU]: '16' }, { 'nvidia.com/gpu.replicas': '4' })],
    ['renamed time slices', 3, node({ [GPU]: '1', [`${GPU}.shared`]: '8' }, { 'nvidia.com/gpu.replicas': '4' })],
    ['MIG of a GH200', 1, node({ [GPU]: '4' }, product('NVIDIA-GH200-480GB-MIG-1g.24gb'))],
    ['MIG of a larger H20', 8, node({ [GPU]: '56' }, product('NVIDIA-H20-3e-MIG-1g.18gb'))],
    ['MIG of a smaller A100', 2, node({ [GPU]: '8' }, product('NVIDIA-A100-SXM4-40GB-MIG-1g.10gb'))],
    ['replicas that nothing explains', 8, node({ [GPU]: '80' }, { 'nvidia.com/gpu.count': '8' })],
    ['cards of two models', 4, node({ [GPU]: '4' }, { 'nvidia.com/gpu.count': '2' })],
    ["Ascend's AI cores", 3, node({ 'huawei.com/npu-core': '24' }, { servertype: 'Ascend310P-8' })],
    [
      "Ascend's shared chips",
      2,
      node(
        { 'huawei.com/Ascend310P': '4' },
        {},
        { baseDeviceInfos: '{"Ascend310P-0-0":{},"Ascend310P-0-1":{},"Ascend310P-1-0":{},"Ascend310P-1-1":{}}' },
      ),
    ],
    ["HAMi's tokens", 2, HAMI],
    [
      "Volcano's tokens",
      1,
      node(
        { 'volcano.sh/vgpu-number': '10' },
        {},
        { 'volcano.sh/node-vgpu-register': 'GPU-a,10,80000,NVIDIA-H100,true,hami-core:' },
      ),
    ],
    [
      "HAMi's Ascend tokens",
      1,
      node(
        { 'huawei.com/Ascend910B4': '4' },
        {},
        { 'hami.io/node-register-Ascend910B4': '[{"id":"a","health":true}]' },
      ),
    ],
  ])('%s: %i', async (_, total, raw) => {
    expect((await readCluster([raw], [])).devices).toMatchObject({ total, free: total });
  });

  test('a card is allocated once, however many pods have parts of it', async () => {
    const placed = (count: number, annotations = {}) =>
      Array.from({ length: count }, () => pod({ [GPU]: '1' }, { annotations }, { nodeName: 'n1' }));
    expect((await readCluster([SINGLE], placed(9))).devices).toMatchObject({ allocated: 2, free: 6 });
    const on = (card: string) => placed(3, { 'hami.io/vgpu-devices-allocated': `${card},NVIDIA,1000,0:;` });
    expect((await readCluster([HAMI], on('GPU-a'))).devices).toMatchObject({ allocated: 1, free: 1 });
    expect((await readCluster([HAMI], [...on('GPU-a'), ...on('GPU-b')])).devices).toMatchObject({
      allocated: 2,
      free: 0,
    });
  });
});

const SLICES = { devicesEach: 0, needsSlices: true };
const cards = (devicesEach: number) => ({ devicesEach, needsSlices: undefined, vendor: 'nvidia' });

test.each([
  ['where a unit is a MIG instance', SLICES, SINGLE, pod({ [GPU]: '2' })],
  ['bound for other nodes', cards(2), SINGLE, pod({ [GPU]: '2' }, {}, { nodeSelector: product('NVIDIA-L4') })],
  ['of whole cards from HAMi', cards(2), HAMI, pod({ [GPU]: '2' })],
  ['of memory from HAMi', SLICES, HAMI, pod({ [GPU]: '2', 'nvidia.com/gpumem': '3k' })],
  ['of a profile', SLICES, node({}), pod({ 'nvidia.com/mig-1g.10gb': '1' })],
  ['of a fraction from KAI', SLICES, node({}), pod({}, { annotations: { 'gpu-fraction': '0.5' } })],
])('a request %s', async (_, ask, raw, waiting) => {
  expect((await readCluster([raw], [waiting])).waitingJobs[0].asks).toMatchObject([ask]);
});

describe('a waiting pod asks through its claims', () => {
  const claiming = (claim: object) =>
    pod({}, controlledBy('Job', 'train'), { resourceClaims: [{ name: 'gpu', ...claim }] });
  const specOf = (request: object) => ({ devices: { requests: [request] } });
  const twoCards = { deviceClassName: 'gpu.nvidia.com', count: 2 };

  test.each([
    [{ exactly: twoCards }, [{ parts: 1, ...cards(2) }]],
    [twoCards, [{ parts: 1, ...cards(2) }]],
    [{ exactly: { deviceClassName: 'mig.nvidia.com' } }, [SLICES]],
    [{ exactly: { ...twoCards, allocationMode: 'All' } }, [SLICES]],
    [{ exactly: { deviceClassName: 'compute-domain-default-channel.nvidia.com' } }, []],
  ])('%j, for two pods together', async (request, asks) => {
    const pods = [1, 2].map(() => claiming({ resourceClaimName: 'ours' }));
    const claims = [{ metadata: object('ours'), spec: specOf(request) }];
    expect((await readCluster([], pods, { [`${DRA}/resourceclaims`]: claims })).waitingJobs[0].asks).toMatchObject(
      asks,
    );
  });

  test('or a template, for each pod', async () => {
    const pods = [1, 2].map(() => claiming({ resourceClaimTemplateName: 'two' }));
    const templates = [{ metadata: object('two'), spec: { spec: specOf(twoCards) } }];
    const { waitingJobs } = await readCluster([], pods, {
      '/apis/resource.k8s.io/v1beta1/resourceclaimtemplates': templates,
    });
    expect(waitingJobs[0].asks).toMatchObject([{ parts: 2, ...cards(2) }]);
  });

  test('and is not taken to ask for nothing when they are refused', async () => {
    const { waitingJobs, state } = await readCluster([], [claiming({ resourceClaimName: 'ours' })], {
      [`${DRA}/resourceclaims`]: 403,
    });
    expect(waitingJobs[0].asks).toMatchObject([SLICES]);
    expect(state).toMatchObject({ status: 'ok', message: expect.stringContaining('resourceclaims') });
  });

  test("but a plugin's cards still count then", async () => {
    const both = pod({ [GPU]: '4' }, {}, { resourceClaims: [{ name: 'domain', resourceClaimName: 'ours' }] });
    const { waitingJobs } = await readCluster([], [both], { [`${DRA}/resourceclaims`]: 403 });
    expect(waitingJobs[0].asks).toMatchObject([cards(4)]);
  });
});

describe('Kueue', () => {
  const served = { [KUEUE]: { preferredVersion: { version: 'v1beta2' } } };
  const labels = { 'jobset.sigs.k8s.io/jobset-name': 'big', 'kueue.x-k8s.io/local-queue-name': 'day' };
  const pods = ['big-0', 'big-1'].map((job) => pod({ [GPU]: '4' }, { labels, ...controlledBy('Job', job) }));
  const workload = (kind: string, name: string, type: string, status: string) => ({
    metadata: object(`w-${name}`, controlledBy(kind, name)),
    spec: {
      queueName: 'night',
      podSets: [{ count: 3, template: { spec: { containers: [{ resources: { limits: { [GPU]: '8' } } }] } } }],
    },
    status: { conditions: [{ type, status, message: 'insufficient unused quota' }] },
  });

  test('a JobSet is one job, and one that is not admitted waits in its queue', async () => {
    const workloads = [
      workload('Job', 'next', 'QuotaReserved', 'False'),
      workload('Job', 'done', 'Finished', 'True'),
      workload('JobSet', 'big', 'Admitted', 'True'),
    ];
    expect(await readCluster([], pods, { ...served, [`${KUEUE}/v1beta2/workloads`]: workloads })).toMatchObject({
      state: { status: 'ok' },
      backlog: { pendingJobs: 1, queuedJobs: 1, pendingPods: 2 },
      queues: [
        { name: 'night', backlog: { pendingJobs: 1 } },
        { name: 'day', backlog: { queuedJobs: 1 } },
      ],
      waitingJobs: [
        {
          id: 'Job/next',
          queue: 'night',
          status: 'Suspended',
          reason: 'insufficient unused quota',
          asks: [{ parts: 3, ...cards(8) }],
        },
        { id: 'JobSet/big', queue: 'day', asks: [{ parts: 2, ...cards(4) }] },
      ],
    });
  });

  test("pods that name no queue have their Workload's", async () => {
    const running = pod({}, controlledBy('Job', 'old'), { nodeName: 'n1' });
    const routes = { ...served, [`${KUEUE}/v1beta2/workloads`]: [workload('Job', 'old', 'Admitted', 'True')] };
    expect((await readCluster([], [running], routes)).queues).toMatchObject([
      { name: 'night', backlog: { runningJobs: 1 } },
    ]);
  });

  test.each([
    [403, 'ok'],
    [500, 'down'],
  ])('a %i for its Workloads is told of, the source is %s, and the pods still count', async (code, status) => {
    expect(await readCluster([], pods, { ...served, [`${KUEUE}/v1beta2/workloads`]: code })).toMatchObject({
      state: { status, message: expect.stringContaining('workloads') },
      backlog: { queuedJobs: 1 },
    });
  });
});
