import { expect, test } from '@jest/globals';
import { fixtureChip, FixtureNode, numbered } from '../../../../../test/support/fixture-kubernetes.js';

const CHIPS = 'huawei.com/Ascend910';
const CORES = 'huawei.com/npu-core';
const real = (ids: string) => ({ annotations: { 'huawei.com/AscendReal': ids } });
const visible = (ids: string, more = {}) => ({ variables: { ASCEND_VISIBLE_DEVICES: ids, ...more } });
const VIRTUAL = { ASCEND_RUNTIME_OPTIONS: 'VIRTUAL' };

function ascendNode(offers = {}) {
  const slices = [{ id: 'vnpu-132', profile: 'vir02', fraction: 0.25 }];
  return new FixtureNode([fixtureChip(0), fixtureChip(1), fixtureChip(2, { slices })], offers);
}

test.each([
  ['nothing else', {}, '1 of 0, 1 of 1'],
  ['AscendReal', real('Ascend910-1,Ascend910-2'), '1 of 1, 1 of 2'],
  ['an AscendReal of too few', real('Ascend910-2'), '1 of 0?, 1 of 1?'],
  ["the scheduler's annotation", { annotations: { [CHIPS]: 'Ascend910-1,Ascend910-2' } }, '1 of 1, 1 of 2'],
  ["the plugin's variable", visible('1,2'), '1 of 1, 1 of 2'],
  [
    "the plugin's device files",
    { answer: { deviceFiles: [1, 2].map((chip) => ({ hostPath: `/dev/davinci${chip}` })) } },
    '1 of 1, 1 of 2',
  ],
  ['a forged AscendReal', { ...visible('1,2'), ...real('Ascend910-0,Ascend910-1') }, '1 of 1?, 1 of 2?'],
])('the kubelet gave chips 0 and 1, and there is %s', async (_, more, held) => {
  const node = ascendNode();
  node.addPod('pod', { given: { [CHIPS]: ['Ascend910-0', 'Ascend910-1'] }, ...more });
  await (await node.watch()).expectHeld({ pod: held });
});

test('an AscendReal that comes late is asked for at each refresh, and then no more', async () => {
  const node = ascendNode();
  const pod = node.addPod('pod', { given: { [CHIPS]: ['Ascend910-0'] }, spec: { schedulerName: 'volcano' } });
  const { expectHeld, requests } = await node.watch();
  await expectHeld({ pod: '1 of 0?' });
  Object.assign(pod.metadata, real('Ascend910-2'));
  await expectHeld({ pod: '1 of 2' });
  // The node is asked for at each periodic refresh, and the pods otherwise only at every tenth.
  expect(requests.filter((path) => path.includes('/nodes/')).length).toBeLessThan(10);
});

test('a shared chip is held by the shares, and is no vNPU', async () => {
  const resource = 'huawei.com/Ascend310P';
  const node = ascendNode({ [resource]: [1, 2].flatMap((chip) => numbered(`Ascend310P-${chip}-`, 200)) });
  node.addPod('pod', { given: { [resource]: ['Ascend310P-1-132', 'Ascend310P-1-0'] }, ...visible('1,1') });
  await (await node.watch()).expectHeld({ pod: '0.01 of 1' });
});

test.each([
  ['Ascend310P-2c-132-2', '0.25 of 2 vnpu-132'],
  ['Ascend310P-4c.3cpu-116-1', '0.5 of 1?'],
])('the ready-made vNPU %s is %s', async (id, held) => {
  const node = ascendNode({ 'huawei.com/Ascend310P-2c': ['Ascend310P-2c-117-1', 'Ascend310P-2c-118-1'] });
  node.addPod('pod', { given: { 'example.com/small': [id] } });
  await (await node.watch()).expectHeld({ pod: held });
});

test.each([
  [2, visible('132', VIRTUAL), '0.25 of 2 vnpu-132'],
  [2, real('Ascend310P-2c-132-2_0'), '0.25 of 2 vnpu-132'],
  [4, { ...visible('116', VIRTUAL), ...real('Ascend310P-4c-116-1') }, '0.5 of 1'],
  [4, { annotations: { [CORES]: '1-vir04' } }, '0.5 of 1'],
  [16, visible('0,1'), '1 of 0, 1 of 1'],
  [16, real('Ascend310P-0,Ascend310P-1'), '1 of 0, 1 of 1'],
  [4, real('Ascend310P-2c-132-2'), '0.5 of 2?'],
  [2, real('Ascend310P-1'), '0.25 of 1'],
  [2, {}, 'unmatched npu-core-0'],
])('%i AI cores with %j are %s', async (cores, more, held) => {
  const node = ascendNode({ [CORES]: numbered('npu-core-', 24) });
  node.addPod('pod', { given: { [CORES]: numbered('npu-core-', cores) }, ...more });
  await (await node.watch()).expectHeld({ pod: held });
});
