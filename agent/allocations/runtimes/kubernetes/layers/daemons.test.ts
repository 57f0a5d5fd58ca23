import { test } from '@jest/globals';
import { fixtureCard, FixtureNode, gpuId } from '../../../../../test/support/fixture-kubernetes.js';

const mounting = (path: string) => ({ spec: { volumes: [{ hostPath: { path } }] } });

test.each([
  ['nvidia-dcgm-exporter-x', { namespace: 'gpu-operator' }, 'infrastructure'],
  ['nvidia-device-plugin-mps-control-daemon-x', { namespace: 'nvidia-device-plugin' }, 'infrastructure'],
  ['hami-device-plugin-x', { namespace: 'ours', ...mounting('/var/lib/kubelet/device-plugins') }, 'infrastructure'],
  ['dcgm-exporter-x', { namespace: 'team', labels: { app: 'nvidia-dcgm-exporter' }, ...mounting('/data') }, ''],
  ['train', { namespace: 'kube-system' }, ''],
  ['dcgm-exporter-x', { namespace: 'gpu-operator', given: { 'nvidia.com/gpu': [gpuId(0)] } }, '1 of 0'],
])('%s with %j is "%s"', async (name, pod, held) => {
  const node = new FixtureNode([fixtureCard(0)]);
  node.addPod(name, pod);
  await (await node.watch()).expectHeld({ [name]: held });
});
