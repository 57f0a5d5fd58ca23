import { expect, test } from '@jest/globals';
import { MIB } from '../../../common/units.js';
import { fixtureGpu, watchAllocations } from '../../../test/support/fixture-allocations.js';
import { cgroupPaths, fixtureContainerId, FixtureHost, fixtureUuid } from '../../../test/support/fixture-host.js';
import { serveJson } from '../../../test/support/http-server.js';
import { eventually } from '../../../test/support/wait.js';

const [NODE, ALLOC, OTHER] = [1, 2, 3].map(fixtureUuid);
const LIST = `/v1/node/${NODE}/allocations`;
const GPU = fixtureGpu(0);

function allocation(ID: string, ClientStatus = 'running') {
  const Devices = [
    { Type: 'gpu', DeviceIDs: [GPU.id] },
    { Type: 'usb', DeviceIDs: ['1-2'] },
  ];
  const Tasks = { web: { Cpu: { CpuShares: 500 }, Memory: { MemoryMB: 64 }, Devices: ID === ALLOC ? Devices : null } };
  const Job = { Name: 'shop', Meta: { owner: 'job' }, TaskGroups: [{ Name: 'g', Meta: { owner: 'group' } }] };
  return { ID, NodeID: NODE, Namespace: 'retail', TaskGroup: 'g', ClientStatus, Job, AllocatedResources: { Tasks } };
}

async function nomadHost(more = {}, version: 1 | 2 = 2) {
  const routes = {
    '/v1/agent/self': { stats: { client: { node_id: NODE } } },
    [`/v1/node/${NODE}`]: { ID: NODE, NodeResources: { Cpu: { CpuShares: 4000, TotalCpuCores: 4 } } },
    [LIST]: [allocation(ALLOC)],
    ...more,
  };
  const { url, requests } = await serveJson(routes);
  const host = new FixtureHost({ version });
  host.addCgroup(cgroupPaths.nomad(ALLOC, 'web'), { cpuCores: 1, cpuPriority: 500 });
  return { host, routes, requests, watch: () => watchAllocations(host, {}, { NOMAD_ADDR: url }) };
}

test("an allocation has Nomad's facts, in Nomad's MHz, and a steady node's list is seldom fetched", async () => {
  const { watch, requests } = await nomadHost({
    '/v1/agent/self': 403,
    [`/v1/allocation/${ALLOC}`]: allocation(ALLOC),
  });
  const { next } = await watch();
  await eventually(async () => {
    const { of, scheduling, problems } = await next([GPU]);
    expect(of(ALLOC)).toMatchObject({ owner: 'group', jobName: 'shop', devices: [{ deviceId: GPU.id }] });
    expect(of(ALLOC).reserved).toEqual({ cpuMhz: 500, cpuCores: 0.5, memoryBytes: 64 * MIB });
    expect([scheduling.nomadNodeId, scheduling.cpuTotalMhz, problems]).toEqual([NODE, 4000, []]);
  });
  await eventually(() =>
    next().then(() => expect(requests.filter((path) => path.endsWith(NODE)).length).toBeGreaterThan(3)),
  );
  expect(requests.filter((path) => path === LIST)).toHaveLength(1);
});

const DRAINED = { Status: 'complete', UpdatedAt: '2026-03-01T10:00:00Z', Meta: { message: 'new fans' } };
const CORDON = { Message: 'Node marked as ineligible for scheduling', Timestamp: '2026-03-02T10:00:00Z' };

test.each([
  [{ SchedulingEligibility: 'ineligible' }, 'drained', 'new fans'],
  [{ SchedulingEligibility: 'ineligible', Events: [CORDON] }, 'cordoned', undefined],
  [{ SchedulingEligibility: 'eligible' }, '', undefined],
])('a node that was drained, and is now %j, is "%s"', async (state, reason, message) => {
  const { watch } = await nomadHost({ [`/v1/node/${NODE}`]: { ID: NODE, LastDrain: DRAINED, ...state } });
  const { scheduling } = await (await watch()).next();
  expect([scheduling.unschedulableReason, scheduling.unschedulableMessage]).toEqual([reason, message]);
});

test('a Nomad that never answers holds up no sample', async () => {
  const { host, routes, watch } = await nomadHost();
  const { next } = await watch();
  await eventually(async () => expect((await next()).of(ALLOC).owner).toBe('group'));
  routes[LIST] = 'hang';
  host.addCgroup(cgroupPaths.nomad(OTHER, 'web'), { cpuCores: 2 });
  for (let round = 0; round < 5; round++) {
    const { of } = await next();
    expect([of(ALLOC).owner, of(OTHER).owner, of(OTHER).tasks.web.cpuCores]).toEqual(['group', '', expect.closeTo(2)]);
  }
  await eventually(async () =>
    expect((await next()).problems).toEqual([
      {
        source: 'nomad',
        message: expect.stringContaining('answer'),
        subjects: { allocationIds: [OTHER], deviceIds: [] },
      },
    ]),
  );
});

test('one that runs in no cgroup keeps its reservation, and one that Nomad is done with goes', async () => {
  const { watch } = await nomadHost({ [LIST]: [allocation(ALLOC, 'failed'), allocation(OTHER)] });
  const { next } = await watch();
  await eventually(async () => {
    const { samples, of } = await next();
    expect([samples, of(OTHER).reserved.cpuMhz]).toEqual([[{ id: OTHER, tasks: [] }], 500]);
  });
});

test('one that runs in no cgroup does not end when Nomad stops answering, and its bill is in doubt', async () => {
  const { watch, routes } = await nomadHost({ [LIST]: [allocation(ALLOC), allocation(OTHER)] });
  const { next } = await watch();
  routes[LIST] = 500;
  await eventually(async () =>
    expect((await next()).problems).toMatchObject([{ subjects: { allocationIds: [OTHER] } }]),
  );
  expect((await next()).of(OTHER).reserved.cpuMhz).toBe(500);
});

test("containers and old Nomad's unnamed cgroups are tasks of their allocation", async () => {
  const { host, watch } = await nomadHost({}, 1);
  const container = fixtureContainerId(1);
  host.addCgroup(`/docker/${container}`, { cpuCores: 2, pids: [8] });
  host.nameContainer(container, `side-car-${ALLOC}`, { 'com.hashicorp.nomad.alloc_id': ALLOC });
  host.addCgroup(`/nomad/${OTHER}`, { pids: [9] });
  host.write('proc/9/environ', `NOMAD_ALLOC_ID=${ALLOC}\0NOMAD_TASK_NAME=old\0`);
  const { next, source } = await watch();
  await eventually(async () => {
    const { samples, of, problems } = await next();
    expect([samples.length, Object.keys(of(ALLOC).tasks).sort(), problems]).toEqual([
      1,
      ['old', 'side-car', 'web'],
      [],
    ]);
  });
  expect(source.locate(8)).toEqual({ allocationId: ALLOC, task: 'side-car', running: true });
});

test("a copied host does not ask this machine's Nomad, and estimates from its cgroups", async () => {
  const { host } = await nomadHost({}, 1);
  const { of, problems } = await (await watchAllocations(host)).next();
  expect([of(ALLOC).reserved, of(ALLOC).reservedEstimated, problems]).toEqual([
    { cpuMhz: 500, cpuCores: 0.25 },
    true,
    [],
  ]);
});
