import { test } from '@jest/globals';
import { fixtureCard, FixtureNode, gpuId } from '../../../../../test/support/fixture-kubernetes.js';

const OWN = 'kai-resource-reservation';
const inGroup = (card: number) => ({ 'runai-gpu-group': `group-${card}` });

function kaiNode() {
  const node = new FixtureNode([fixtureCard(0), fixtureCard(1)]);
  const addPlaceholder = (name: string, card: number, more = {}) =>
    node.addPod(name, { namespace: OWN, labels: inGroup(card), given: { 'nvidia.com/gpu': [gpuId(card)] }, ...more });
  const addUser = (name: string, annotations: Record<string, string>, labels: Record<string, string> = inGroup(0)) =>
    node.addPod(name, { namespace: `team-${name}`, labels, annotations });
  return { node, addPlaceholder, addUser };
}

test.each([OWN, 'runai-reservation'])('the users of a placeholder in %s hold its card', async (namespace) => {
  const { node, addPlaceholder, addUser } = kaiNode();
  addPlaceholder('placeholder', 0, { namespace });
  for (const name of ['a', 'b']) addUser(name, { 'gpu-fraction': '0.5' });
  await (await node.watch()).expectHeld({ placeholder: 'infrastructure', a: '0.5 of 0', b: '0.5 of 0' });
});

test('a part may be an amount of memory, and lie on several cards', async () => {
  const { node, addPlaceholder, addUser } = kaiNode();
  for (const card of [0, 1]) addPlaceholder(`p${card}`, card);
  addUser('a', { 'gpu-memory': '20000' });
  addUser('b', { 'nvidia.com/container.main.gpu-memory.request': '8000Mi' });
  const labels = { 'runai-gpu-group/group-0': 'group-0', 'runai-gpu-group/group-1': 'group-1' };
  addUser('c', { 'gpu-fraction': '0.3', 'gpu-fraction-num-devices': '2' }, labels);
  await (
    await node.watch()
  ).expectHeld({
    ...{ p0: 'infrastructure', p1: 'infrastructure' },
    ...{ a: '0.25 of 0', b: '0.1 of 0', c: '0.3 of 0, 0.3 of 1' },
  });
});

test('what a pod writes is bounded by the card, and reported when it cannot be true', async () => {
  const { node, addPlaceholder, addUser } = kaiNode();
  for (const card of [0, 1]) addPlaceholder(`p${card}`, card);
  addUser('a', { 'gpu-fraction': '0.25' });
  addUser('b', { 'gpu-fraction': '-4' });
  for (const name of ['c', 'd']) addUser(name, { 'gpu-fraction': '0.9' }, inGroup(1));
  addUser('e', { 'gpu-fraction': '0.5' }, inGroup(7));
  await (
    await node.watch()
  ).expectHeld({
    ...{ p0: 'infrastructure', p1: 'infrastructure', a: '0.25 of 0', b: '0.75 of 0?' },
    ...{ c: '0.5 of 1!', d: '0.5 of 1!', e: 'unmatched runai-gpu-group=group-7' },
  });
});

test('a running pod cannot edit its share away', async () => {
  const { node, addPlaceholder, addUser } = kaiNode();
  addPlaceholder('placeholder', 0);
  const [a, b] = ['a', 'b'].map((name) => addUser(name, { 'gpu-fraction': '0.5' }));
  const { expectHeld } = await node.watch();
  await expectHeld({ placeholder: 'infrastructure', a: '0.5 of 0', b: '0.5 of 0' });
  a.metadata.annotations = { 'gpu-fraction': '0.01' };
  Object.assign(b.metadata, { labels: {}, annotations: {} });
  await expectHeld({ placeholder: 'infrastructure', a: '0.5 of 0?', b: '0.5 of 0?' });
});

test("a tenant's own placeholder pays for what its users do not, and takes nobody else's users", async () => {
  const { node, addPlaceholder, addUser } = kaiNode();
  const disguise = { namespace: 'team-x', annotations: { 'run.ai/reserve_for_gpu_index': gpuId(1) } };
  addPlaceholder('gpu-reservation-n1-x', 1, { ...disguise, labels: { ...inGroup(0), 'runai-gpu-group/x': 'x' } });
  addPlaceholder('genuine', 0);
  addUser('a', { 'gpu-fraction': '0.5' });
  addUser('x', { 'gpu-fraction': '0.01' }, { 'runai-gpu-group': 'x' });
  await (
    await node.watch()
  ).expectHeld({ 'gpu-reservation-n1-x': '0.99 of 1', genuine: 'infrastructure', a: '0.5 of 0', x: '0.01 of 1' });
});

test('a placeholder with no users holds its card after a while', async () => {
  const { node, addPlaceholder } = kaiNode();
  addPlaceholder('new', 0, { podStatus: { startTime: new Date().toISOString() } });
  addPlaceholder('left', 1, { podStatus: { startTime: '2020-01-01T00:00:00Z' } });
  await (await node.watch()).expectHeld({ new: 'infrastructure', left: '1 of 1' });
});

test('without the API a placeholder is known by its namespace and name', async () => {
  const { node, addPlaceholder } = kaiNode();
  addPlaceholder('gpu-reservation-n1-abcde', 0);
  addPlaceholder('train', 1);
  await (
    await node.watch({ hasApi: false })
  ).expectHeld({ 'gpu-reservation-n1-abcde': 'infrastructure', train: '1 of 1' });
});

test('an edit made before the agent started does not lower the share that the pod began with', async () => {
  const { node, addPlaceholder } = kaiNode();
  addPlaceholder('placeholder', 0);
  const pods = [
    ['lowered', { 'gpu-fraction': '0.01' }, '0.40'],
    ['lessMemory', { 'gpu-memory': '1' }, '0.22'],
    ['honest', { 'gpu-fraction': '0.125' }, '0.13'],
    ['honestMemory', { 'gpu-memory': '8000' }, '0.11'],
  ];
  pods.forEach(([name, annotations, portion], at) =>
    node.addPod(name, {
      labels: inGroup(0),
      annotations,
      process: { pid: 900 + at, environment: `GPU_PORTION=${portion}\0` },
    }),
  );
  await (
    await node.watch()
  ).expectHeld({
    placeholder: 'infrastructure',
    lowered: '0.4 of 0?',
    lessMemory: '0.2 of 0',
    honest: '0.125 of 0',
    honestMemory: '0.1 of 0',
  });
});
