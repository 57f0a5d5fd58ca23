import { beforeAll, expect, test } from '@jest/globals';
import { eventually, waitFor } from '../support/wait.js';
import { monitor } from './monitor.js';
import { inBox } from './systems/box.js';
import {
  createObjects,
  installControlPlane,
  kubeconfigOf,
  kubectl,
  podOf,
  startControlPlane,
  startKubeScheduler,
} from './systems/kubernetes.js';

const VOLCANO = 'scheduling.volcano.sh';
const gpus = (count: number) => ({ limits: { 'nvidia.com/gpu': String(count) } });

/** Volcano's kinds, with no schema and no status of their own, so that a test can play its controller. */
const definitionOf = (kind: string, scope: string) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${kind.toLowerCase()}s.${VOLCANO}` },
  spec: {
    ...{ group: VOLCANO, scope, names: { kind, plural: `${kind.toLowerCase()}s` } },
    versions: [
      {
        ...{ name: 'v1beta1', served: true, storage: true },
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
});

inBox(import.meta.url, [installControlPlane], () => {
  beforeAll(async () => {
    await startControlPlane();
    const resources = { cpu: '8', memory: '8Gi', pods: '20', 'nvidia.com/gpu': '4' };
    const status = { capacity: resources, allocatable: resources, conditions: [{ type: 'Ready', status: 'True' }] };
    await createObjects(
      { apiVersion: 'v1', kind: 'Node', metadata: { name: 'gpu1' }, status },
      { apiVersion: 'v1', kind: 'Node', metadata: { name: 'gpu2' }, spec: { unschedulable: true }, status },
      definitionOf('PodGroup', 'Namespaced'),
      definitionOf('Queue', 'Cluster'),
    );
    await waitFor('the new kinds', () => kubectl(['get', 'podgroups,queues']).then(() => true));
    // The rights that the manual asks for, and no more.
    const readable = `--resource=pods,nodes,podgroups.${VOLCANO},queues.${VOLCANO}`;
    await kubectl(['create', 'clusterrole', 'poolstat', '--verb=list,watch', readable]);
    await kubectl(['create', 'clusterrolebinding', 'poolstat', '--clusterrole=poolstat', '--user=reader']);
  }, 180_000);

  test('a backlog forms and drains on kube-scheduler, with its latency', async () => {
    const { metricsUrl, caFile, scheduler } = await startKubeScheduler();
    const kubeconfig = kubeconfigOf('reader');
    const watcher = await monitor({ kind: 'kube-scheduler', metrics: metricsUrl, 'ca-file': caFile, kubeconfig });
    await createObjects(podOf({ name: 'blocker' }, 'true', gpus(3)));
    await eventually(async () => expect(await watcher.summary()).toMatchObject({ runningJobs: 1 }));
    const ownerReferences = [
      { apiVersion: 'batch/v1', kind: 'Job', name: 'train', uid: 'train-uid', controller: true },
    ];
    await createObjects(...['a', 'b'].map((name) => podOf({ name, ownerReferences }, 'true', gpus(2))));

    await eventually(async () => {
      expect(await watcher.summary()).toMatchObject({
        ...{ instances: 1, queuedJobs: 1, totalJobs: 2, pendingPods: 2, queuingPercent: 50 },
        schedulers: [{ devices: { total: 8, allocated: 3, free: 1, unavailable: 4 } }],
      });
      const reason = expect.stringContaining('Insufficient nvidia.com/gpu');
      expect(await watcher.waiting()).toMatchObject([{ job: { name: 'train', type: 'Job', reason }, devices: 4 }]);
    });
    await watcher.waited(4);
    await kubectl(['delete', 'pod', 'blocker', '--force']);

    await eventually(async () => {
      const summary = await watcher.summary();
      expect(summary).toMatchObject({
        pendingPods: 0,
        podLatencySeconds: { count: 3 },
        attemptLatencySeconds: { count: 3 },
      });
      expect(summary.podLatencySeconds.p90).toBeGreaterThan(2.56);
      expect(summary.jobsPerMinute).toBeGreaterThan(0);
      expect(summary.leaderMemoryBytes).toBeGreaterThan(0);
      expect(summary.phases.map(({ phase }) => phase)).toEqual(expect.arrayContaining(['Filter', 'Bind']));
    });
    expect(await watcher.peakOf('pendingPods')).toBeGreaterThan(0);

    await scheduler.stop('SIGKILL');
    await eventually(async () => expect(await watcher.summary()).toMatchObject({ instances: 0, pendingPods: 0 }));
  });

  test('a waiting pod asks for cards through its ResourceClaim or its template', async () => {
    const resource = '--resource=resourceclaims.resource.k8s.io,resourceclaimtemplates.resource.k8s.io';
    await kubectl(['create', 'clusterrole', 'claims', '--verb=list,watch', resource]);
    await kubectl(['create', 'clusterrolebinding', 'claims', '--clusterrole=claims', '--user=reader']);
    const specOf = (deviceClassName: string) => ({
      devices: { requests: [{ name: 'gpu', exactly: { deviceClassName, count: 2 } }] },
    });
    const object = (kind: string, spec: object) => ({
      apiVersion: 'resource.k8s.io/v1',
      kind,
      metadata: { name: 'two' },
      spec,
    });
    const claiming = (name: string, claim: object) =>
      podOf({ name }, 'true', {}, { schedulerName: 'absent', resourceClaims: [{ name: 'gpu', ...claim }] });
    await createObjects(
      object('ResourceClaim', specOf('gpu.nvidia.com')),
      object('ResourceClaimTemplate', { spec: specOf('mig.nvidia.com') }),
      claiming('cards', { resourceClaimName: 'two' }),
      claiming('slices', { resourceClaimTemplateName: 'two' }),
    );
    const watcher = await monitor({
      kind: 'kube-scheduler',
      kubeconfig: kubeconfigOf('reader'),
      'scheduler-name': 'absent',
    });
    await eventually(async () => {
      const asks = (await watcher.waiting()).map(({ job, devices }) => [job.name, devices, job.asks[0].needsSlices]);
      expect(asks.sort()).toEqual([
        ['cards', 2, undefined],
        ['slices', 0, true],
      ]);
    });
  });

  test('PodGroups and queues are read from the API server, and a gang starts with its last pod', async () => {
    const watcher = await monitor({ kind: 'volcano', kubeconfig: kubeconfigOf('reader') });
    const object = (kind: string, metadata: object, spec: object, status: object) => ({
      ...{ apiVersion: `${VOLCANO}/v1beta1`, kind, metadata, spec, status },
    });
    const ownerReferences = [{ apiVersion: 'kubeflow.org/v1', kind: 'PyTorchJob', name: 'llm', uid: 'llm-uid' }];
    const conditions = [{ type: 'Unschedulable', status: 'True', message: '2/2 tasks in gang unschedulable' }];
    const annotations = { 'scheduling.k8s.io/group-name': 'llm' };
    await createObjects(
      object(
        'Queue',
        { name: 'research' },
        { deserved: { 'nvidia.com/gpu': 4 } },
        { allocated: { 'nvidia.com/gpu': '6' } },
      ),
      object(
        'PodGroup',
        { name: 'llm', ownerReferences },
        { queue: 'research', minMember: 2 },
        { phase: 'Inqueue', conditions },
      ),
      object(
        'PodGroup',
        { name: 'next' },
        { queue: 'research', minMember: 2, minResources: { 'huawei.com/Ascend910': '16' } },
        { phase: 'Pending' },
      ),
      ...['llm-0', 'llm-1'].map((name) => podOf({ name, annotations }, 'true', gpus(2), { schedulerName: 'volcano' })),
    );
    await eventually(async () => {
      expect(await watcher.summary()).toMatchObject({
        ...{ instances: 0, pendingJobs: 1, queuedJobs: 1, pendingPods: 2 },
        queues: [{ name: 'research', totalJobs: 2, overShare: true, sharePercent: 150, allocatedDevices: 6 }],
      });
      expect((await watcher.waiting()).map(({ job }) => job)).toMatchObject([
        { name: 'llm', type: 'PyTorchJob', reason: conditions[0].message, asks: [{ parts: 2, devicesEach: 2 }] },
        { name: 'next', status: 'Pending', asks: [{ parts: 2, devicesEach: 8, vendor: 'ascend' }] },
      ]);
    });

    const bind = (name: string) =>
      createObjects({ apiVersion: 'v1', kind: 'Binding', metadata: { name }, target: { kind: 'Node', name: 'gpu2' } });
    await bind('llm-0');
    await watcher.waited(4);
    expect(await watcher.summary()).toMatchObject({ podLatencySeconds: { count: 1 }, jobLatencySeconds: { count: 0 } });
    await bind('llm-1');
    await kubectl(['patch', 'podgroup', 'llm', '--type=merge', '-p', '{"status":{"phase":"Running"}}']);
    await eventually(async () => {
      const summary = await watcher.summary();
      expect(summary).toMatchObject({
        runningJobs: 1,
        podLatencySeconds: { count: 2 },
        jobLatencySeconds: { count: 1 },
      });
      expect(summary.jobLatencySeconds.mean).toBeGreaterThanOrEqual(4);
    });
  });
});
