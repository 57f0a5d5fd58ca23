import { describe, expect, test } from '@jest/globals';
import {
  CARD_MIB,
  fixtureCard,
  fixtureChip,
  FixtureNode,
  gpuId,
  numbered,
} from '../../../../../test/support/fixture-kubernetes.js';

const GPU = 'nvidia.com/gpu';
const KEY = 'hami.io/vgpu-devices-allocated';
const CARDS = [0, 1, 2, 3];
const TOKENS = CARDS.flatMap((card) => numbered(`${gpuId(card)}-`, 10));

type Portion = [card: number, mib: number, cores: number];
const entriesOf = (portions: Portion[]) =>
  portions.map(([card, mib, cores]) => `${gpuId(card)},NVIDIA,${mib},${cores}:`).join('');
const variablesOf = (portions: Portion[]) => ({
  NVIDIA_VISIBLE_DEVICES: portions.map(([card]) => gpuId(card)).join(),
  CUDA_DEVICE_SM_LIMIT: `${portions[0][2]}`,
  ...Object.fromEntries(portions.map(([, mib], at) => [`CUDA_DEVICE_MEMORY_LIMIT_${at}`, `${mib}m`])),
});

/** A node whose kubelet hands out its tokens in order, and so nearly all from card 0. */
function hamiNode({ resource = GPU, hasAnswers = true, devices = CARDS.map((card) => fixtureCard(card)) } = {}) {
  const node = new FixtureNode(devices, { [resource]: TOKENS });
  const left = [...TOKENS];
  const container = (...portions: Portion[]) => ({
    given: { [resource]: left.splice(0, portions.length) },
    variables: hasAnswers ? variablesOf(portions) : {},
  });
  const addPod = (name: string, portions: Portion[], more = {}) =>
    node.addPod(name, { ...container(...portions), annotations: { [KEY]: `${entriesOf(portions)};` }, ...more });
  return { node, container, addPod };
}

describe.each([
  ["the plugin's answer and the annotation", { hasAnswers: true, hasApi: true, hasSocket: true }],
  ["the plugin's answer alone", { hasAnswers: true, hasApi: false, hasSocket: true }],
  ['the annotation alone', { hasAnswers: false, hasApi: true, hasSocket: false }],
])('by %s', (_, sources) => {
  test("pods hold the cards that HAMi chose, not those of the kubelet's tokens", async () => {
    const { node, addPod } = hamiNode(sources);
    addPod(
      'train',
      [0, 1, 2].map((card) => [card, CARD_MIB, 100]),
    );
    addPod('serve', [[3, 40_000, 50]]);
    await (await node.watch(sources)).expectHeld({ train: '1 of 0, 1 of 1, 1 of 2', serve: '0.5 of 3' });
  });

  test('a share is the larger of memory and cores, and only one that is used up is overbooked', async () => {
    const { node, addPod } = hamiNode(sources);
    addPod('memory', [[1, 20_000, 0]]);
    addPod('cores', [[1, 8000, 30]]);
    addPod('wide', [[2, 64_000, 10]]);
    addPod('fast', [[2, 8000, 80]]);
    for (const name of ['first', 'second']) addPod(name, [[3, 60_000, 0]]);
    await (
      await node.watch(sources)
    ).expectHeld({
      ...{ memory: '0.25 of 1', cores: '0.3 of 1', wide: '0.5 of 2', fast: '0.5 of 2' },
      ...{ first: '0.5 of 3!', second: '0.5 of 3!' },
    });
  });

  test.each([
    [true, '0.75 of 1'],
    [false, '0.375 of 1'],
  ])('containers add up, and an init container counts while it runs (%s)', async (isInitRunning, held) => {
    const { node, container } = hamiNode(sources);
    const portions: Portion[] = [
      [1, 60_000, 0],
      [1, 20_000, 0],
      [1, 10_000, 0],
    ];
    const [init, a, b] = portions.map((portion) => container(portion));
    const isRunning = !isInitRunning;
    node.addPod('pod', {
      containers: [
        { ...init, name: 'warm', isInit: true, isRunning: isInitRunning },
        { ...a, name: 'a', isRunning, given: init.given },
        { name: 'logs', isRunning },
        { ...b, name: 'b', isRunning },
      ],
      annotations: {
        [KEY]: [[portions[0]], [portions[1]], [], [portions[2]]].map((some) => `${entriesOf(some)};`).join(''),
      },
    });
    await (await node.watch(sources)).expectHeld({ pod: held });
  });
});

test('an old version is read under its own names', async () => {
  const { node, addPod } = hamiNode({ resource: 'nvidia.com/vgpu', hasAnswers: false });
  addPod('old', [[2, 20_000, 0]], { annotations: { '4pd.io/vgpu-ids-new': entriesOf([[2, 20_000, 0]]) } });
  await (await node.watch()).expectHeld({ old: '0.25 of 2' });
});

test.each([
  ['CDI', { cdiDevices: [{ name: `k8s.device-plugin.nvidia.com/gpu=${gpuId(2)}` }] }],
  ['an annotation', { annotations: { 'cdi.k8s.io/nvidia-device-plugin_1': `nvidia.com/gpu=${gpuId(2)}` } }],
  ['a mount', { mounts: [{ containerPath: `/var/run/nvidia-container-devices/${gpuId(2)}` }] }],
  ['its index', { variables: { NVIDIA_VISIBLE_DEVICES: '2', CUDA_DEVICE_MEMORY_LIMIT_0: '20000m' } }],
])('the plugin may name the card by %s', async (_, answer) => {
  const { node, addPod } = hamiNode();
  const variables = { NVIDIA_VISIBLE_DEVICES: 'void', CUDA_DEVICE_MEMORY_LIMIT_0: '20000m' };
  addPod('pod', [[2, 20_000, 0]], { variables, answer });
  await (await node.watch({ hasApi: false })).expectHeld({ pod: '0.25 of 2' });
});

test('memory that is oversubscribed on purpose is no disagreement', async () => {
  const { node, addPod } = hamiNode();
  const variables = { ...variablesOf([[1, 60_000, 0]]), CUDA_OVERSUBSCRIBE: 'true' };
  for (const name of ['a', 'b']) addPod(name, [[1, 60_000, 0]], { variables });
  await (await node.watch()).expectHeld({ a: '0.5 of 1', b: '0.5 of 1' });
});

test('a card of unknown size makes an amount of memory a guess', async () => {
  const { node, addPod } = hamiNode({ devices: [fixtureCard(0, { memoryTotalBytes: undefined })] });
  addPod('pod', [[0, 20_000, 30]]);
  await (await node.watch()).expectHeld({ pod: '0.3 of 0?' });
});

describe('a forged annotation', () => {
  const forged = (...portions: Portion[]) => ({ annotations: { [KEY]: `${entriesOf(portions)};` } });

  test("changes nothing beside the plugin's answer, and is marked", async () => {
    const { node, addPod } = hamiNode();
    addPod('elsewhere', [[1, 40_000, 0]], forged([2, 40_000, 0]));
    addPod('smaller', [[2, 40_000, 0]], forged([2, 1, 0]));
    addPod('garbled', [[3, 40_000, 0]], { annotations: { [KEY]: '<b>' } });
    await (await node.watch()).expectHeld({ elsewhere: '0.5 of 1?', smaller: '0.5 of 2?', garbled: '0.5 of 3?' });
  });

  test('is otherwise bounded by the tokens and the requests', async () => {
    const { node, addPod } = hamiNode({ hasAnswers: false });
    addPod('more', [[1, 1, 0]], forged([1, CARD_MIB, 0], [2, CARD_MIB, 0]));
    addPod('smaller', [[2, 1, 0]], { requests: { 'nvidia.com/gpumem': '40k' } });
    addPod('removed', [[3, 1, 0]], { annotations: {} });
    addPod('stranger', [[7, 1000, 0]]);
    node.addPod('none', forged([3, CARD_MIB, 100]));
    await (
      await node.watch()
    ).expectHeld({
      ...{ more: '0.1 of 0?', smaller: '0.5 of 2?', removed: '0.1 of 0?' },
      ...{ stranger: `unmatched ${gpuId(7)}`, none: '' },
    });
  });
});

test.each([
  ["the plugin's answer", { variables: { NVIDIA_VISIBLE_DEVICES: 'MIG-b' } }, `${gpuId(1)}[0-1]`],
  ['its place in a layout', { variables: {} }, `${gpuId(1)}[0-1]`],
  ['its own annotation', { variables: {} }, gpuId(1)],
])('a MIG instance is known by %s', async (_, answer, id) => {
  const slices = ['MIG-a', 'MIG-b'].map((id) => ({ id, profile: '3g.40gb', fraction: 3 / 7 }));
  const { node, addPod } = hamiNode({ devices: [fixtureCard(0), fixtureCard(1, { slices })] });
  const made = id === gpuId(1) ? { 'hami.io/vgpu-mig-allocations': '[{"profile":"3g.40gb","migUUID":"MIG-b"}]' } : {};
  addPod('pod', [[1, 1, 0]], { ...answer, annotations: { [KEY]: `${id},NVIDIA,40000,0:;`, ...made } });
  await (await node.watch()).expectHeld({ pod: '0.429 of 1 MIG-b' });
});

test.each([true, false])(
  "Volcano's vGPU is read likewise, and its ids for amounts are ignored (%s)",
  async (hasAnswers) => {
    const { node, container } = hamiNode({ resource: 'volcano.sh/vgpu-number', hasAnswers });
    const portions: Portion[] = [
      [2, 20_000, 10],
      [3, 20_000, 10],
    ];
    const { given, variables } = container(...portions);
    const amounts = {
      'volcano.sh/vgpu-memory': numbered(`${gpuId(1)}-memory-`, 2000),
      'volcano.sh/vgpu-cores': numbered(`${gpuId(0)}-core-`, 10),
    };
    node.addPod('pod', {
      given: { ...given, ...amounts },
      variables,
      annotations: { 'volcano.sh/vgpu-ids-new': entriesOf(portions) },
    });
    await (await node.watch()).expectHeld({ pod: '0.25 of 2, 0.25 of 3' });
  },
);

describe("HAMi's Ascend plugin", () => {
  const dieId = (chip: number) => `E000000${chip}-20C0AB59-CC9AB1A4-3778030A-83003019`;
  const slices = [{ id: 'vnpu-100', profile: 'vir05_1c_16g', fraction: 0.25 }];

  test.each([
    ['a whole chip', { ASCEND_VISIBLE_DEVICES: '1' }, '1 of 1'],
    ['a vNPU', { ASCEND_VISIBLE_DEVICES: '2', ASCEND_VNPU_SPECS: 'vir05_1c_16g' }, '0.25 of 2 vnpu-100'],
    ['a vNPU that is not listed', { ASCEND_VISIBLE_DEVICES: '1', ASCEND_VNPU_SPECS: 'vir05_1c_16g' }, '0.25 of 1?'],
    ['a share', { ASCEND_VISIBLE_DEVICES: '1', NPU_MEM_QUOTA: '8000', NPU_PRIORITY: '20' }, '0.2 of 1'],
    ["no answer, but the node's list of chips", {}, '0.25 of 1'],
  ])('gives %s', async (_, variables, held) => {
    const node = new FixtureNode([fixtureChip(0), fixtureChip(1), fixtureChip(2, { slices })]);
    const listed = [{ id: dieId(0) }, { id: dieId(1), index: 1 }];
    node.node.metadata.annotations = { 'hami.io/node-register-Ascend910B': JSON.stringify(listed) };
    const annotations = { 'hami.io/Ascend910B-devices-allocated': `${dieId(1)},Ascend910B,16000,0:;` };
    const given = { 'huawei.com/Ascend910B': [`${dieId(0)}-3`] };
    node.addPod('pod', { given, variables, annotations });
    await (await node.watch()).expectHeld({ pod: held });
  });
});

test('a pod that empties its annotation keeps what it requested, as a guess of the share', async () => {
  const node = new FixtureNode([fixtureCard(0)], { 'nvidia.com/gpu': numbered(`${gpuId(0)}-`, 10) });
  node.addPod('pod', {
    given: { 'nvidia.com/gpu': [`${gpuId(0)}-3`] },
    requests: { 'nvidia.com/gpumem': '40000' },
    annotations: { 'hami.io/vgpu-devices-allocated': ';' },
  });
  const { expectHeld, read } = await node.watch();
  await expectHeld({ pod: '0.5 of 0?' });
  expect((await read()).of('pod').devices).toMatchObject([{ shareIsGuessed: true }]);
});

test('an annotation cannot go below the percentage of memory that was requested', async () => {
  const node = new FixtureNode([fixtureCard(0)]);
  node.addPod('pod', {
    given: { [GPU]: [`${gpuId(0)}-3`] },
    requests: { 'nvidia.com/gpumem-percentage': '80' },
    annotations: { [KEY]: `${gpuId(0)},NVIDIA,1,0:;` },
  });
  await (await node.watch()).expectHeld({ pod: '0.8 of 0' });
});
