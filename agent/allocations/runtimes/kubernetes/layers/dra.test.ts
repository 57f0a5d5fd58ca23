import { expect, test } from '@jest/globals';
import { fixtureCard, FixtureNode, gpuId } from '../../../../../test/support/fixture-kubernetes.js';
import { eventually } from '../../../../../test/support/wait.js';

const DRIVER = 'gpu.nvidia.com';
const slices = [
  { id: 'MIG-a', profile: '1g.10gb', fraction: 1 / 7 },
  { id: 'MIG-b', profile: '3g.40gb', fraction: 3 / 7 },
  { id: 'MIG-c', profile: '3g.40gb', fraction: 3 / 7 },
];
const DEVICES = [
  fixtureCard(0, { slices }),
  fixtureCard(1),
  fixtureCard(2, { minorNumber: 3 }),
  fixtureCard(3, { minorNumber: 2 }),
];

const deviceOf = (device: string, more = {}) => ({ driver: DRIVER, pool: 'n1', device, ...more });
const listing = (name: string, ...devices: object[]) => ({ claims: [{ name, devices }] });

function publish(node: FixtureNode, version: string, devices: object[], driver = DRIVER) {
  const items = [{ spec: { driver, pool: { name: 'n1' }, devices } }];
  node.routes[`/apis/resource.k8s.io/${version}/resourceslices`] = { metadata: {}, items };
}

function allocate(node: FixtureNode, name: string, ...results: object[]) {
  const claim = { status: { allocation: { devices: { results } } } };
  node.routes[`/apis/resource.k8s.io/v1beta1/namespaces/ml/resourceclaims/${name}`] = claim;
}

test.each([
  [['gpu-1'], '1 of 1'],
  [['gpu-2'], '1 of 3?'],
  [['gpu-0-mig-1g10gb-19-0'], '0.143 of 0 MIG-a'],
  [['gpu-0-mig-19-0-1'], '0.143 of 0 MIG-a'],
  [['gpu-0-mig-9-4-4'], '0.429 of 0'],
  [['gpu-0-mig-1g10gb-19-0', 'gpu-0-mig-3g40gb-9-4'], '0.143 of 0 MIG-a, 0.429 of 0'],
  [['gpu-1-mig-2g20gb-14-0'], '0.286 of 1?'],
  [['gpu-9'], 'unmatched gpu-9'],
])('by their names alone, %j are %s', async (names, held) => {
  const node = new FixtureNode(DEVICES);
  node.addPod('pod', listing('claim', ...names.map((name) => deviceOf(name))));
  await (await node.watch({ hasApi: false })).expectHeld({ pod: held });
});

test.each(['v1', 'v1beta1'])('ResourceSlices of %s say which card or instance a name means', async (version) => {
  const node = new FixtureNode(DEVICES);
  const published = (name: string, texts: Record<string, string>) => {
    const attributes = Object.fromEntries(Object.entries(texts).map(([key, string]) => [key, { string }]));
    return version === 'v1' ? { name, attributes } : { name, basic: { attributes } };
  };
  const devices = {
    card: published('gpu-2', { uuid: gpuId(2) }),
    instance: published('gpu-0-mig-3g40gb-9-4', { uuid: 'MIG-c', parentUUID: gpuId(0), profile: '3g.40gb' }),
    onDemand: published('gpu-5-mig-1g10gb-19-0', { parentUUID: gpuId(0), profile: '1g.10gb' }),
  };
  publish(node, version, Object.values(devices));
  for (const [pod, { name }] of Object.entries(devices)) node.addPod(pod, listing(pod, deviceOf(name)));
  node.addPod('network', listing('nic', deviceOf('gpu-1', { driver: 'dra.net' })));
  await (
    await node.watch()
  ).expectHeld({ card: '1 of 2', instance: '0.429 of 0 MIG-c', onDemand: '0.143 of 0 MIG-a', network: '' });
});

test('pods that use one claim share it, however many of their containers do', async () => {
  const node = new FixtureNode(DEVICES);
  const card = listing('card', deviceOf('gpu-1'));
  node.addPod('a', {
    containers: [
      { name: 'x', ...card },
      { name: 'y', ...card },
    ],
  });
  node.addPod('b', card);
  for (const name of ['c', 'd']) node.addPod(name, listing('instance', deviceOf('gpu-0-mig-1g10gb-19-0')));
  await (await node.watch()).expectHeld({ a: '0.5 of 1', b: '0.5 of 1', c: '0.071 of 0 MIG-a', d: '0.071 of 0 MIG-a' });
});

test("a part of a card's capacity is read from the claim, and guessed without it", async () => {
  const node = new FixtureNode(DEVICES);
  const driver = 'hami-core-gpu.project-hami.io';
  const consumed = { a: { cores: '10', memory: '20000Mi' }, b: { cores: '30', memory: '8000Mi' } };
  for (const name of ['a', 'b']) node.addPod(name, listing(name, deviceOf('hami-gpu-1', { driver, shareId: name })));
  const { expectHeld } = await node.watch();
  await expectHeld({ a: '0.5 of 1?', b: '0.5 of 1?' });
  for (const [name, consumedCapacity] of Object.entries(consumed)) {
    allocate(node, name, deviceOf('hami-gpu-1', { driver, shareID: name, consumedCapacity }));
  }
  await expectHeld({ a: '0.25 of 1', b: '0.3 of 1' });
});

test("a monitor's claim with admin access takes nothing from the card's holder", async () => {
  const node = new FixtureNode(DEVICES);
  for (const name of ['tenant', 'watcher']) node.addPod(name, listing(name, deviceOf('gpu-1')));
  const { expectHeld } = await node.watch();
  await expectHeld({ tenant: '0.5 of 1?', watcher: '0.5 of 1?' });
  allocate(node, 'tenant', deviceOf('gpu-1'));
  allocate(node, 'watcher', deviceOf('gpu-1', { adminAccess: true }));
  await expectHeld({ tenant: '1 of 1', watcher: 'infrastructure' });
});

test('where the kubelet tells of no claims, the API must', async () => {
  const node = new FixtureNode(DEVICES);
  node.addPod('pod', {
    spec: { resourceClaims: [{ name: 'gpu', resourceClaimTemplateName: 'one' }] },
    podStatus: { resourceClaimStatuses: [{ name: 'gpu', resourceClaimName: 'pod-gpu-x' }] },
  });
  node.routes['/apis/resource.k8s.io/v1/namespaces/ml/resourceclaims/pod-gpu-x'] = 403;
  const { expectHeld } = await node.watch();
  await expectHeld({ pod: '' }, [/cannot read a pod's ResourceClaim.*403/]);
  delete node.routes['/apis/resource.k8s.io/v1/namespaces/ml/resourceclaims/pod-gpu-x'];
  allocate(node, 'pod-gpu-x', deviceOf('gpu-1'));
  await expectHeld({ pod: '1 of 1' });
});

test("a refused claim is no problem for a pod that has a plugin's card", async () => {
  const node = new FixtureNode(DEVICES);
  node.addPod('pod', {
    given: { 'nvidia.com/gpu': [DEVICES[1].id] },
    spec: { resourceClaims: [{ name: 'domain', resourceClaimName: 'domain' }] },
  });
  const path = '/apis/resource.k8s.io/v1/namespaces/ml/resourceclaims/domain';
  node.routes[path] = 403;
  const { expectHeld, read, requests } = await node.watch();
  // The second request shows that the first refusal has been dealt with.
  await eventually(async () => {
    await read();
    expect(requests.filter((asked) => asked === path).length).toBeGreaterThan(1);
  });
  await expectHeld({ pod: '1 of 1' });
});
