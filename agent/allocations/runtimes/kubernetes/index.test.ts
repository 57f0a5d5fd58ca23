import { mkdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { GIB } from '../../../../common/units.js';
import { cgroupPaths, fixtureUuid } from '../../../../test/support/fixture-host.js';
import { fixtureCard, FixtureNode, gpuId, numbered } from '../../../../test/support/fixture-kubernetes.js';
import { eventually } from '../../../../test/support/wait.js';
import { cgroupIdOf, describePod } from './objects.js';

const GPU = 'nvidia.com/gpu';

function nodeWithNotebook(kubeletDir?: string) {
  const node = new FixtureNode([fixtureCard(0), fixtureCard(1)], {}, kubeletDir);
  node.addPod('notebook', { given: { [GPU]: [gpuId(0)] } });
  return node;
}

function moveAndLink({ host: { root } }: FixtureNode, from: string, to: string) {
  mkdirSync(join(root, to, '..'), { recursive: true });
  renameSync(join(root, from), join(root, to));
  symlinkSync(to, join(root, from));
}

describe("the kubelet's folder", () => {
  test('may be an absolute link, and so may the log folders', async () => {
    const node = nodeWithNotebook();
    await node.serveKubelet();
    rmSync(join(node.host.root, node.checkpointPath));
    moveAndLink(node, 'var/lib/kubelet', '/made-up-disk/kubelet');
    moveAndLink(node, 'var/log/pods', '/made-up-disk/logs');
    await (await node.watch({ hasSocket: false, hasApi: false })).expectHeld({ notebook: '1 of 0' });
  });

  test.each(['var/lib/k0s/kubelet', 'var/snap/microk8s/common/var/lib/kubelet', 'mnt/paas/kubernetes/kubelet'])(
    'is found at /%s, beside what another kubelet left in the usual place',
    async (folder) => {
      const node = nodeWithNotebook(folder);
      node.host.write('var/lib/kubelet/pod-resources/kubelet.sock', '');
      node.host.write(
        'var/lib/kubelet/device-plugins/kubelet_internal_checkpoint',
        '{"Data":{"PodDeviceEntries":null}}',
      );
      await (await node.watch()).expectHeld({ notebook: '1 of 0' });
    },
  );

  test.each([true, false])('may be given as the agent sees it, or as the host does (%s)', async (isAgents) => {
    const node = nodeWithNotebook('made-up/kubelet');
    const kubeletDir = join(isAgents ? node.host.root : '/', 'made-up/kubelet');
    await (await node.watch({ settings: { kubeletDir } })).expectHeld({ notebook: '1 of 0' });
  });

  test('is missed when pods run on a host with devices', async () => {
    const node = nodeWithNotebook('made-up/kubelet');
    const { expectHeld, read } = await node.watch();
    await expectHeld({ notebook: `unmatched ${GPU}` }, [/the kubelet's socket and checkpoint were not found/]);
    node.devices.length = 0;
    expect((await read()).problems).toEqual([]);
  });
});

describe('a failed read frees nothing, and is a problem for as long as it lasts', () => {
  test.each([
    ['cut short', '{"Data":{"PodDev', /checkpoint is not JSON/],
    ['of an unknown form', '{"data":"…"}', /a format that we do not know/],
  ])('a checkpoint that is %s', async (_, text, problem) => {
    const node = new FixtureNode([fixtureCard(0), fixtureCard(1)], { [GPU]: numbered(`${gpuId(0)}-`, 10) });
    const variables = { NVIDIA_VISIBLE_DEVICES: gpuId(1), CUDA_DEVICE_MEMORY_LIMIT_0: '40000m' };
    node.addPod('shared', { given: { [GPU]: [`${gpuId(0)}-3`] }, variables });
    const { expectHeld, read } = await node.watch();
    await expectHeld({ shared: '0.5 of 1' });
    node.addPod('new', { given: { 'example.com/card': [gpuId(0)] } });
    node.host.write(node.checkpointPath, text);
    await expectHeld({ shared: '0.5 of 1', new: '1 of 0' }, [problem]);
    for (let reads = 0; reads < 5; reads++) expect((await read()).problems).toHaveLength(1);
    node.writeCheckpoint();
    await expectHeld({ shared: '0.5 of 1', new: '1 of 0' });
  });

  test('a socket that refuses', async () => {
    const node = nodeWithNotebook();
    node.isSocketDown = true;
    const { expectHeld } = await node.watch();
    await expectHeld({ notebook: '1 of 0' }, [/kubelet.sock: .*it is restarting/]);
    node.host.write(node.checkpointPath, '');
    await expectHeld({ notebook: '1 of 0' }, [/kubelet.sock/, /is not JSON/]);
    node.isSocketDown = false;
    node.host.write(node.checkpointPath, '{"Data":{"PodDeviceEntries":null}}');
    await expectHeld({ notebook: '1 of 0' });
  });

  test('an API that refuses the list of pods', async () => {
    const node = nodeWithNotebook();
    const { expectHeld, read, requests } = await node.watch();
    await expectHeld({ notebook: '1 of 0' });
    node.routes['/api/v1/pods'] = 403;
    await expectHeld({ notebook: '1 of 0' }, [/403/]);
    const asked = requests.length;
    await eventually(async () => {
      await read();
      expect(requests.slice(asked + 2)).not.toEqual([]);
    });
    expect(requests.slice(asked).filter((path) => path.includes('/nodes/'))).toEqual([]);
    expect((await read()).problems).toHaveLength(1);
  });

  test('a node that the API does not know', async () => {
    const node = nodeWithNotebook();
    delete node.routes['/api/v1/nodes/n1'];
    await (await node.watch()).expectHeld({ notebook: '1 of 0' }, [/^Kubernetes has no node named n1$/]);
  });
});

test('a pod that replaces another of its name does not lend it its card', async () => {
  const node = new FixtureNode([fixtureCard(0)]);
  node.addPod('db-0');
  node.addPod('db-0', { given: { [GPU]: [gpuId(0)] } });
  const { read } = await node.watch();
  await eventually(async () => {
    const { of } = await read();
    expect([1, 2].map((number) => node.holdingsOf(of(fixtureUuid(number))))).toEqual(['', '1 of 0']);
  });
});

test('a resize counts once the kubelet has granted it', async () => {
  const node = new FixtureNode([]);
  const granted = (cpu: string) => ({ name: 'main', allocatedResources: { cpu }, resources: { requests: { cpu } } });
  const conditions = [{ type: 'PodResizePending', status: 'True', reason: 'Infeasible' }];
  const pod = node.addPod('resized', {
    requests: { cpu: '500', memory: '4Gi' },
    status: granted('2'),
    podStatus: { conditions },
  });
  const { read } = await node.watch();
  const expectCores = (cpuCores: number) =>
    eventually(async () =>
      expect((await read()).of('resized').reserved).toMatchObject({ cpuCores, memoryBytes: 4 * GIB }),
    );
  await expectCores(2);
  pod.status.containerStatuses = [granted('4')];
  node.host.addCgroup(cgroupPaths.pod(pod.metadata.uid), { cpuPriority: 157 });
  await expectCores(4);
});

const controlledBy = (kind: string, name: string) => [{ kind, name, controller: true }];

test.each([
  [
    'Job/train',
    'night',
    { annotations: { 'volcano.sh/queue-name': 'night' }, ownerReferences: controlledBy('Job', 'train') },
  ],
  [
    'Job/tune',
    'team',
    { labels: { 'kueue.x-k8s.io/local-queue-name': 'team' }, ownerReferences: controlledBy('Job', 'tune') },
  ],
  [
    'JobSet/big',
    undefined,
    { labels: { 'jobset.sigs.k8s.io/jobset-name': 'big' }, ownerReferences: controlledBy('Job', 'big-workers-3') },
  ],
  [
    'LeaderWorkerSet/llm',
    undefined,
    { labels: { 'leaderworkerset.sigs.k8s.io/name': 'llm' }, ownerReferences: controlledBy('StatefulSet', 'llm-1') },
  ],
])('a pod of %s is in the queue %s', (jobId, queue, metadata) => {
  expect(describePod({ metadata: { name: 'pod', ...metadata } })).toMatchObject({ jobId, queue });
});

test('a pod cannot pass for another by an annotation', () => {
  const metadata = {
    uid: 'own',
    annotations: { 'kubernetes.io/config.mirror': fixtureUuid(1) },
    ownerReferences: [{ kind: 'Node' }],
  };
  expect(cgroupIdOf({ metadata })).toBe('own');
});

test("a pod that names no queue has that of its job's Workload, once that may be read", async () => {
  const node = new FixtureNode([]);
  const workloads = '/apis/kueue.x-k8s.io/v1beta1/namespaces/ml/workloads';
  node.routes['/apis/kueue.x-k8s.io'] = { preferredVersion: { version: 'v1beta1' } };
  node.routes[workloads] = 403;
  const ownerReferences = [{ kind: 'Job', name: 'tune', uid: 'uid-of-tune', controller: true }];
  for (const name of ['a', 'b']) node.addPod(name, { metadata: { ownerReferences } });
  const { read, requests } = await node.watch();
  const asked = () => requests.filter((path) => path.startsWith(workloads));
  await eventually(async () => {
    expect((await read()).problems).toEqual([]);
    expect(asked().length).toBeGreaterThan(1);
  });
  expect(await read()).toMatchObject({ problems: [], facts: [{ queue: '' }, { queue: '' }] });
  node.routes[workloads] = { metadata: {}, items: [{ spec: { queueName: 'night' } }] };
  await eventually(async () => expect((await read()).facts).toMatchObject([{ queue: 'night' }, { queue: 'night' }]));
  expect(decodeURIComponent(asked()[0])).toContain('labelSelector=kueue.x-k8s.io/job-uid=uid-of-tune');
});
