import { describe, expect, test } from '@jest/globals';
import { GIB, MIB } from '../../../common/units.js';
import { Facts, Sample } from '../../../proto/generated/poolstat/v1/report.js';
import { KnownFacts } from '../../../proto/known-facts.js';
import { DEFAULT_POLICY } from '../policy.js';
import { attributeReport } from './attribution.js';

/** What each holder is billed for, as "holder device share activity", with a ? after what is in doubt. */
function bills(devices: object[], allocations: object[] = [], problems: object[] = []) {
  const sample = Sample.create({ devices, allocations, problems });
  const { holders } = attributeReport('n', sample, new KnownFacts(Facts.create({ allocations })), 0, DEFAULT_POLICY);
  return holders.flatMap(({ facts, holdings }) =>
    holdings
      .filter(({ fraction }) => fraction > 0)
      .map((one) => `${facts.id} ${one.device.facts.id} ${one.fraction} ${one.activity}${one.inDoubt ? '?' : ''}`),
  );
}

const card = (id: string, utilizationPercent: number, ...processes: object[]) => ({
  ...{ id, utilizationPercent, processes, processesKnown: true },
});
const job = (id: string, grant?: string, reservation: object = {}) => ({
  ...{ id, runtime: 'slurm', owner: `${id}'s owner` },
  devices: grant ? [{ deviceId: grant, ...reservation }] : [],
});
const of = (allocationId: string, more: object = {}) => ({ allocationId, name: 'python', user: 'u', ...more });

describe('when grants and processes disagree', () => {
  test("two jobs that are on each other's cards pay for the card that they use", () => {
    expect(bills([card('x', 90, of('b')), card('y', 0, of('a'))], [job('a', 'x'), job('b', 'y')])).toEqual([
      'a y 1 idle?',
      'b x 1 busy?',
    ]);
  });

  test('a guessed grant moves to the card in use; a certain one is held beside it', () => {
    const cards = [card('x', 0), card('y', 90, of('a'))];
    expect(bills(cards, [job('a', 'x', { guess: 'no gres.conf' })])).toEqual(['a y 1 busy']);
    expect(bills(cards, [job('a', 'x')])).toEqual(['a x 1 idle', 'a y 1 busy']);
  });

  test('a stray process that does no work takes nothing from the grantee', () => {
    expect(bills([card('x', 0, of('b'))], [job('a', 'x'), job('b')])).toEqual(['a x 1 idle?']);
  });

  test('only the idle grants give way, and only when nothing is left', () => {
    const halves = [job('a', 'x', { fraction: 0.5 }), job('c', 'x', { fraction: 0.5 }), job('b')];
    expect(bills([card('x', 90, of('a'), of('b'))], halves)).toEqual(['a x 0.5 busy?', 'b x 0.5 busy?']);
    expect(bills([card('x', 90, of('b'))], halves.slice(1))).toEqual(['c x 0.5 idle', 'b x 0.5 busy']);
  });

  test("a job's owner who works outside its cgroup works for the job", () => {
    expect(bills([card('x', 90, { user: "a's owner", name: 'python' })], [job('a', 'x')])).toEqual(['a x 1 busy']);
    const container = { id: 'box', runtime: 'docker', owner: "a's owner" };
    expect(bills([card('x', 90, of('box'))], [job('a', 'x'), container])).toEqual(['a x 1 busy']);
  });

  test('a process that the agent cannot see, or that has exited, takes no bill from the grantee', () => {
    expect(bills([card('x', 90, { pid: 7, exited: true })], [job('a', 'x')])).toEqual(['a x 1 busy']);
    expect(bills([card('x', 90, { pid: 7, user: 'u', exited: true })], [job('a', 'x')])).toEqual(['a x 1 idle']);
  });

  test("the agent's problem puts the devices that it names in doubt", () => {
    const problems = [{ subjects: { deviceIds: ['y'] } }];
    expect(bills([card('x', 0), card('y', 0)], [job('a', 'x'), job('b', 'y')], problems)).toEqual([
      'a x 1 idle',
      'b y 1 idle?',
    ]);
  });
});

describe('infrastructure', () => {
  const server = { name: 'nvidia-cuda-mps', user: 'root', memoryBytes: 30 * MIB };
  const engine = { name: 'nv-hostengine', user: 'root', memoryBytes: 500 * MIB };
  const daemonPod = { id: 'daemon', runtime: 'kubernetes', infrastructure: true };
  const pod = { id: 'pod', runtime: 'kubernetes' };

  test.each([
    ['a daemon of the host', card('x', 90, engine)],
    ['an MPS server with no client', card('x', 0, { ...server, user: 'ada' })],
    ["a user's monitor", card('x', 0, { name: 'nvtop', user: 'ada', memoryBytes: 0 })],
    ["Ascend's exporter", card('x', 0, { name: 'npu-exporter', user: 'root' })],
    ['any small process of an infrastructure pod', card('x', 90, of('daemon', { memoryBytes: 300 * MIB }))],
    ['an exporter in a pod that an older agent did not mark', card('x', 0, { ...engine, allocationId: 'pod' })],
  ])('%s holds nothing', (_, device) => {
    expect(bills([device], [daemonPod, pod])).toEqual([]);
  });

  test.each([
    ['an ordinary user', 'unmanaged:ada@n', card('x', 0, { ...engine, user: 'ada' })],
    ['root, with the memory of a job', 'unmanaged:root@n', card('x', 0, { ...engine, memoryBytes: 20 * GIB })],
    ['root, at work', 'unmanaged:root@n', card('x', 90, { ...engine, utilizationPercent: 90 })],
    ['a pod that is alone on a busy card', 'pod', card('x', 90, { ...engine, allocationId: 'pod' })],
    ['an infrastructure pod that runs a job', 'daemon', card('x', 90, of('daemon', { memoryBytes: 20 * GIB }))],
  ])('%s does not escape the bill by a name', (_, holder, device) => {
    expect(bills([device], [daemonPod, pod])).toEqual([expect.stringContaining(`${holder} x 1 `)]);
  });

  test("work under the MPS server's pid is its clients'", () => {
    const clients = [job('a', 'x', { fraction: 0.25 }), job('b', 'x', { fraction: 0.25 }), pod];
    const working = { ...server, utilizationPercent: 90 };
    const both = ['a x 0.25 busy', 'b x 0.25 busy'];
    expect(bills([card('x', 90, { ...working, memoryBytes: 40 * GIB })], clients)).toEqual(both);
    expect(bills([card('x', 90, { ...working, allocationId: 'pod' }, of('a'), of('b'))], clients)).toEqual(both);
    expect(bills([card('x', 90, working, of('a'))], clients)).toEqual(['a x 0.25 busy', 'b x 0.25 idle']);
  });

  test('an MPS server that works for nobody else is billed itself, and so is a tenant under its name', () => {
    const working = { ...server, user: 'eve', memoryBytes: 40 * GIB };
    expect(bills([card('x', 90, working)])).toEqual(['unmanaged:eve@n x 1 busy']);
    expect(bills([card('x', 90, working)], [job('a', 'x')])).toEqual(['unmanaged:eve@n x 1 busy?']);
  });
});
