import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from '@jest/globals';
import { fixtureCard, FixtureNode, gpuId, numbered } from '../../../../../test/support/fixture-kubernetes.js';

const slices = [{ id: 'MIG-a', fraction: 0.5, gpuInstanceId: 3 }];
const DEVICES = [fixtureCard(0), fixtureCard(1), fixtureCard(2, { slices })];
const OFFERS = {
  'nvidia.com/gpu.shared': numbered(`${gpuId(1)}::`, 4),
  'nvidia.com/mig-3g.40gb.shared': numbered('MIG-a::', 2),
  'nvidia.com/gpu': numbered('nvidia0/vgpu', 5),
};

describe.each(['socket', 'checkpoint'])('by the %s', (source) => {
  test.each([
    ['example.com/h100', [gpuId(1)], '1 of 1'],
    ['nvidia.com/gpu', ['MIG-a'], '0.5 of 2 MIG-a'],
    ['nvidia.com/gpu', ['nvidia2/gi3'], '0.5 of 2 MIG-a'],
    ['nvidia.com/gpu', ['nvidia0/vgpu4'], '0.2 of 0'],
    ['nvidia.com/gpu.shared', numbered(`${gpuId(1)}::`, 3), '0.75 of 1'],
    ['nvidia.com/gpu.shared', [`${gpuId(0)}::1`], '0.25 of 0?'],
    ['nvidia.com/mig-3g.40gb.shared', ['MIG-a::1'], '0.25 of 2 MIG-a'],
    ['nvidia.com/gpu', ['card-7'], 'unmatched card-7'],
    ['example.com/h100', [gpuId(7)], `unmatched ${gpuId(7)}`],
    ['nvidia.com/gpumem', ['mock-devices-id-1'], ''],
    ['rdma/hca', ['0', '1'], ''],
  ])('%s with %j is "%s"', async (resource, ids, held) => {
    const node = new FixtureNode(DEVICES, OFFERS);
    node.addPod('pod', { given: { [resource]: ids } });
    if (source === 'socket') rmSync(join(node.host.root, node.checkpointPath));
    await (await node.watch({ hasSocket: source === 'socket' })).expectHeld({ pod: held });
  });
});

test("an init container's cards stay the pod's, and count once", async () => {
  const node = new FixtureNode(DEVICES);
  const given = (...cards: number[]) => ({ given: { 'nvidia.com/gpu': cards.map(gpuId) } });
  node.addPod('pod', { containers: [{ name: 'warm', isInit: true, ...given(0, 1) }, given(0)] });
  await (await node.watch()).expectHeld({ pod: '1 of 0, 1 of 1' });
});

test("the plugin's answer outranks an id that names another card", async () => {
  const node = new FixtureNode(DEVICES, OFFERS);
  const variables = { NVIDIA_VISIBLE_DEVICES: gpuId(1) };
  node.addPod('swapped', { given: { 'nvidia.com/gpu': [gpuId(0)] }, variables });
  const { expectHeld } = await node.watch();
  await expectHeld({ swapped: '1 of 1?' });
  node.addPod('sliced', { given: { 'nvidia.com/gpu.shared': [`${gpuId(1)}::0`] }, variables });
  await expectHeld({ swapped: '0.8 of 1?', sliced: '0.2 of 1' });
});

test.each([
  ['aliyun.com/gpu-mem', { ALIYUN_COM_GPU_MEM_DEV: '80', ALIYUN_COM_GPU_MEM_CONTAINER: '20' }, '0.25 of 1'],
  ['example.com/share', {}, '1 of 1?'],
])("the ids of %s name no card, but its plugin's answer does", async (resource, amounts, held) => {
  const node = new FixtureNode(DEVICES);
  const variables = { NVIDIA_VISIBLE_DEVICES: '1', ...amounts };
  node.addPod('pod', { given: { [resource]: numbered(`${gpuId(0)}-_-`, 20) }, variables });
  await (await node.watch()).expectHeld({ pod: held });
});
