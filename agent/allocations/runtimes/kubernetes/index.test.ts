import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { DeviceFacts } from '../../../../proto/generated/poolstat/v1/report.js';
import { watchAllocations } from '../../../../test/support/fixture-allocations.js';
import { cgroupPaths, FixtureHost, fixtureUuid } from '../../../../test/support/fixture-host.js';
import { serveJson } from '../../../../test/support/http-server.js';
import { eventually } from '../../../../test/support/wait.js';
import { cgroupIdOf } from './objects.js';

const POD = fixtureUuid(1);
const NPUS = [0, 1, 2].map((physicalId) =>
  DeviceFacts.create({ id: `chip${physicalId}`, vendor: 'ascend', physicalId }),
);

test.each([
  ['Ascend910-1,Ascend910-2', ['chip1', 'chip2']],
  ['Ascend910-2', ['chip0', 'chip1']],
])('a Volcano pod of two chips whose annotation says %s holds %j', async (real, chips) => {
  const annotations = { 'huawei.com/AscendReal': real, 'volcano.sh/queue-name': 'night' };
  const ownerReferences = [{ kind: 'Job', name: 'train', controller: true }];
  const pod = { metadata: { uid: POD, name: 'train-0', namespace: 'lab', annotations, ownerReferences }, spec: {} };
  const { url } = await serveJson({ '/api/v1/pods': { metadata: {}, items: [pod] } });
  const host = new FixtureHost();
  const config = { contexts: [{ context: {} }], clusters: [{ cluster: { server: url } }] };
  host.write('kubeconfig', JSON.stringify(config));
  const entry = { PodUID: POD, ResourceName: 'huawei.com/Ascend910', DeviceIDs: ['Ascend910-0', 'Ascend910-1'] };
  host.write(
    'var/lib/kubelet/device-plugins/kubelet_internal_checkpoint',
    JSON.stringify({ Data: { PodDeviceEntries: [entry] } }),
  );
  host.addCgroup(cgroupPaths.pod(POD));
  const { next } = await watchAllocations(host, { kubeconfig: join(host.root, 'kubeconfig') });
  await eventually(async () => {
    const { of, problems } = await next(NPUS);
    expect(of(POD)).toMatchObject({
      jobId: 'Job/train',
      queue: 'night',
      devices: chips.map((deviceId) => ({ deviceId })),
    });
    expect(problems).toEqual([{ source: 'kubernetes', message: 'Kubernetes has no node named n1' }]);
  });
});

test('a pod cannot pass for another by an annotation', () => {
  const metadata = {
    uid: 'own',
    annotations: { 'kubernetes.io/config.mirror': POD },
    ownerReferences: [{ kind: 'Node' }],
  };
  expect(cgroupIdOf({ metadata })).toBe('own');
});
