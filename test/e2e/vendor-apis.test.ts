import { join } from 'node:path';
import { afterEach, beforeAll, describe, expect, test } from '@jest/globals';
import { floorTo, GIB, MINUTE_MS } from '../../common/units.js';
import { GroupServiceDefinition } from '../../proto/generated/poolstat/v1/groups.js';
import { KeyServiceDefinition } from '../../proto/generated/poolstat/v1/keys.js';
import { PoolServiceDefinition } from '../../proto/generated/poolstat/v1/pools.js';
import { SchedulerServiceDefinition } from '../../proto/generated/poolstat/v1/schedulers.js';
import { temporaryDir } from '../support/cleanup.js';
import { FULL_GROUP } from '../support/full-group.js';
import { type Lab, report, startLab } from '../support/lab.js';
import { clientOf } from '../support/stack.js';
import { ALIBABA_MODES, callAnalyticDb, callModelArts, type Key } from '../support/vendor-clients.js';
import { eventually } from '../support/wait.js';

// The clients sign with the real clock, so the lab's stands near it.
const NOW_MS = floorTo(Date.now(), MINUTE_MS);
const START_MS = NOW_MS - 5 * MINUTE_MS;
const iso = (timeMs: number) => `${new Date(timeMs).toISOString().slice(0, 16)}Z`;

let lab: Lab;
let admin: Key;
let poolUuid: string;
let newKey: (request: object) => Promise<Key>;

/** Five minutes of a node with two devices, one of which a part of the job "train" holds. */
function reportsOf(address: string, vendor: string, model: string, others: object[] = []) {
  const train = { id: `t@${address}`, runtime: 'slurm', jobId: '41', jobName: 'train', namespace: 'ml', owner: 'ana' };
  const reserved = { cpuCores: 2, memoryBytes: 4 * GIB };
  const allocations = [{ ...train, reserved, startedMs: START_MS, devices: [{ deviceId: 'd0' }] }, ...others];
  const facts = { host: { address }, devices: ['d0', 'd1'].map((id) => ({ id, vendor, model })), allocations };
  const sample = {
    devices: ['d0', 'd1'].map((id) => ({ id, health: 'ok', utilizationPercent: 40 })),
    allocations: allocations.map(({ id }) => ({ id, usage: { cpuCores: 1, memoryUsageBytes: GIB } })),
  };
  return Array.from({ length: 30 }, (_, at) =>
    report(START_MS + at * 10_000, START_MS + (at + 1) * 10_000, { facts, sample }),
  );
}

beforeAll(async () => {
  const dataDir = temporaryDir();
  lab = await startLab(START_MS - MINUTE_MS, { noAuth: false, dataDir });
  const connection = { keyFile: join(dataDir, 'admin.key') };
  const client = clientOf(lab.grpc, connection);
  newKey = (request) => client.call(KeyServiceDefinition, 'createKey', { signing: true, ...request });
  admin = await newKey({ roles: ['admin'] });
  const pool = { name: 'gpu', project: 'proj', description: 'Training' };
  poolUuid = (await client.call(PoolServiceDefinition, 'createPool', pool)).pool.uuid;
  await client.call(PoolServiceDefinition, 'createPool', { name: 'empty', project: 'proj' });
  const team = {
    groupName: 'team',
    groupType: 'Job',
    minComputeResource: '4ACU',
    maxComputeResource: '8ACU',
    groupUsers: 'ana',
  };
  await client.call(GroupServiceDefinition, 'applyGroups', { pool: 'gpu', groups: [team] });

  // The last minute is folded again only when the clock moves, so it must move after both nodes have sent.
  lab.nowMs = NOW_MS - 10_000;
  const serve = {
    id: 's',
    name: 'serve',
    namespace: 'web',
    labels: { 'poolstat/workload-type': 'infer' },
    startedMs: NOW_MS - 9000,
  };
  await lab.send('a', reportsOf('10.0.0.1', 'nvidia', 'NVIDIA A100'), { pool: 'gpu', connection });
  await lab.send('b', reportsOf('10.0.0.2', 'ascend', '910B3', [serve]), { pool: 'gpu', connection });
  lab.nowMs = NOW_MS;
  const asks = [{ parts: 2, devicesEach: 4, vendor: 'nvidia' }];
  const waitingJobs = [{ id: '42', name: 'next', namespace: 'ml', submittedMs: NOW_MS - MINUTE_MS, asks }];
  const records = [{ scheduler: 'slurm', timeMs: NOW_MS, intervalMs: MINUTE_MS, waitingJobs }];
  await client.call(SchedulerServiceDefinition, 'pushSchedulerRecords', { pool: 'gpu', records });
  await lab.folded();
});

afterEach(() => {
  lab.nowMs = NOW_MS;
});

const wrongSecret = (key: Key) => ({ id: key.id, secret: `${key.secret}x` });
const refusal = (status: number, code: string) => ({ status, code });

describe('AnalyticDB', () => {
  const call = (action: string, parameters = {}, { key = admin, ...options } = {}) =>
    callAnalyticDb(lab.url, key, action, { DBClusterId: 'gpu', ...parameters }, options);
  const groupsOf = async (parameters: object) => (await call('DescribeDBResourceGroup', parameters)).GroupsInfo;
  const range = { StartTime: iso(START_MS - MINUTE_MS), EndTime: iso(START_MS + 2 * MINUTE_MS) };

  describe.each(ALIBABA_MODES)('signed as %s', (mode) => {
    const group = { DBClusterId: 'empty', GroupName: `once-${mode}`, GroupType: 'Job' };
    const everyCall: [string, object][] = [
      ['CreateDBResourceGroup', { ...group, GpuElasticPlan: FULL_GROUP.GpuElasticPlan, SpecName: "a b+c*~'é&=%" }],
      ['ModifyDBResourceGroup', { ...group, MaxComputeResource: '16ACU' }],
      ['BindDBResourceGroupWithUser', { ...group, GroupUser: 'bo' }],
      ['UnbindDBResourceGroupWithUser', { ...group, GroupUser: 'bo' }],
      ['DescribeDBResourceGroup', group],
      ['DescribeClusterResourceDetail', {}],
      ['DescribeClusterResourceUsage', range],
      ['DescribeComputeResourceUsage', { ...range, ResourceGroupName: 'team' }],
      ['DescribeResourceGroupSpec', { ResourceGroupType: 'ai' }],
      ['DeleteDBResourceGroup', group],
    ];

    test.each(everyCall)(
      '%s takes the right secret once, and no wrong secret or stale date',
      async (action, parameters) => {
        const options = { mode, nonce: `${mode}-${action}` };
        const attempt = (more = {}) => call(action, parameters, { ...options, ...more });
        await expect(attempt({ key: wrongSecret(admin) })).rejects.toMatchObject({
          ...refusal(400, 'SignatureDoesNotMatch'),
          message: expect.stringContaining(':'),
        });
        lab.nowMs = Date.now() + 16 * MINUTE_MS;
        await expect(attempt()).rejects.toMatchObject(refusal(400, 'InvalidTimeStamp.Expired'));
        lab.nowMs = NOW_MS;
        expect((await attempt()).RequestId).toMatch(/^[\dA-F]{8}(-[\dA-F]{4}){3}-[\dA-F]{12}$/);
        await expect(attempt()).rejects.toMatchObject(refusal(400, 'SignatureNonceUsed'));
      },
    );
  });

  test('groups are created, modified in part, bound and deleted', async () => {
    const which = { DBClusterId: 'empty', GroupName: 'Vision-1' };
    const requirements = `${'x'.repeat(512)}\n`.repeat(200);
    const RayConfig = { ...FULL_GROUP.RayConfig, UserDefinedRequirements: requirements };
    const AtmConfig = { ...FULL_GROUP.AtmConfig, InsertNodeNum: 1 };
    await call('CreateDBResourceGroup', { ...FULL_GROUP, ...which, EnableSpot: true, RayConfig, AtmConfig });
    const now = `${iso(NOW_MS).slice(0, -1)}:00Z`;
    const created = {
      ...{ ...FULL_GROUP, RayConfig, GroupUsers: '', Status: 'Running', CreateTime: now, UpdateTime: now },
      ...{ ElasticMinComputeResource: undefined, RunningClusterCount: undefined, Message: undefined },
    };
    expect(await groupsOf(which)).toEqual([created]);
    await expect(call('CreateDBResourceGroup', { ...which, GroupType: 'Job' })).rejects.toMatchObject({ status: 400 });

    lab.nowMs += 1000;
    const changes = { GroupType: 'Job', MaxGpuQuantity: 4, RayConfig: { HeadSpec: 'small' }, Status: 'starting' };
    await call('ModifyDBResourceGroup', { ...which, ...changes });
    const users = ['u1', 'u2', 'u3', 'u4'];
    await Promise.all(users.map((GroupUser) => call('BindDBResourceGroupWithUser', { ...which, GroupUser })));
    await call('UnbindDBResourceGroupWithUser', { DBClusterId: 'empty', GroupUser: 'u1' });
    await call('BindDBResourceGroupWithUser', { ...which, GroupName: 'user_default', GroupUser: 'u2' });
    expect(await groupsOf(which)).toEqual([
      {
        ...{ ...created, MaxGpuQuantity: 4, RayConfig: { ...RayConfig, HeadSpec: 'small' } },
        ...{ UpdateTime: now.replace('00Z', '01Z'), GroupUsers: expect.stringMatching(/^(u3,u4|u4,u3)$/) },
      },
    ]);
    await expect(call('ModifyDBResourceGroup', { ...which, GroupType: 'Interactive' })).rejects.toMatchObject(
      refusal(400, 'InvalidEnableSpot.Malformed'),
    );
    await call('DeleteDBResourceGroup', which);
    expect(await groupsOf(which)).toEqual([]);
  });

  test('groups are found by name or type, in a pool named by its UUID', async () => {
    const names = async (filters: object) => (await groupsOf(filters)).map(({ GroupName }) => GroupName);
    expect(await names({ DBClusterId: poolUuid, RegionId: 'cn-hangzhou', ResourceOwnerAccount: 'x' })).toEqual([
      'team',
      'user_default',
    ]);
    expect(await names({ GroupName: 'TEAM' })).toEqual(['team']);
    expect(await names({ GroupType: 'Interactive' })).toEqual(['user_default']);
    expect(await names({ GroupName: 'team', GroupType: 'Interactive' })).toEqual([]);
    expect((await call('DescribeDBResourceGroup', {}, { version: '2019-03-15' })).GroupsInfo[0].GroupName).toBe('TEAM');
  });

  test('detail, specs and usage come from what the nodes reported', async () => {
    expect(await call('DescribeClusterResourceDetail')).toMatchObject({
      Code: 200,
      Data: {
        ...{ DBClusterId: 'gpu', ComputeResource: '16ACU', FreeComputeResource: '12ACU' },
        ResourceGroupList: [
          {
            PoolId: expect.any(Number),
            PoolName: 'team',
            PoolType: 'job',
            PoolUsers: 'ana',
            Status: 'running',
            EnableSpot: false,
          },
          { PoolName: 'user_default', PoolType: 'interactive' },
        ],
      },
    });
    expect((await call('DescribeResourceGroupSpec', { ResourceGroupType: 'ai' })).Specs).toEqual(
      ['NVIDIA A100', '910B3'].map((Name) => ({ Name, Type: 'GPU', MaxQuantity: 2, AllocateUnits: ['1', '2'] })),
    );
    const info = (...values: string[][]) =>
      ['TotalAcuNumber', 'ReservedAcuNumber', 'ReservedAcuUsageNumber'].map((Name, at) => ({
        Name,
        Values: values[at],
      }));
    expect((await call('DescribeClusterResourceUsage', range)).Data).toEqual({
      ...{ DBClusterId: 'gpu', ...range, StepSeconds: 60 },
      AcuInfo: info(['NaN', '16', '16'], ['NaN', '4', '4'], ['NaN', '3', '3']),
    });
    expect((await call('DescribeComputeResourceUsage', { ...range, ResourceGroupName: 'team' })).Data).toMatchObject({
      ...{ ResourceGroupName: 'team', ResourceGroupType: 'Job' },
      AcuInfo: info(['8', '8', '8'], ['NaN', '4', '4'], ['NaN', '2', '2']),
    });
    const ages = await call('DescribeClusterResourceUsage', {
      StartTime: '1970-01-01T00:00Z',
      EndTime: '2999-01-01T00:00:00Z',
    });
    expect(ages.Data.AcuInfo[0].Values.filter((value) => value !== 'NaN')).toEqual(['16']);
  });

  const create = { GroupName: 'bad', GroupType: 'Job' };
  test.each([
    ['DescribeDBResourceGroup', { DBClusterId: '' }, 400, 'MissingDBClusterId'],
    ['DescribeDBResourceGroup', { DBClusterId: 'a b' }, 400, 'InvalidDBClusterId.Malformed'],
    ['DescribeDBResourceGroup', { DBClusterId: 'amv-1' }, 400, 'InvalidDBClusterId.NotFound'],
    ['DescribeDBResourceGroup', { GroupName: 'a/b' }, 400, 'InvalidPoolName.Malformed'],
    ['DescribeDBResourceGroup', { GroupType: 'Batch' }, 400, 'InvalidPoolType.Malformed'],
    ['CreateDBResourceGroup', { GroupName: 'bad' }, 400, 'MissingGroupType'],
    ['CreateDBResourceGroup', { ...create, MinComputeResource: '16' }, 400, 'InvalidMinComputeResource.Malformed'],
    ['CreateDBResourceGroup', { ...create, MaxComputeResource: '-8ACU' }, 400, 'InvalidMaxComputeResource.Malformed'],
    ['CreateDBResourceGroup', { ...create, Rules: '[{' }, 400, 'InvalidRules.Malformed'],
    [
      'CreateDBResourceGroup',
      { ...create, Rules: [{ QueryTime: '1', TargetGroupName: 'bad' }] },
      400,
      'InvalidRules.Malformed',
    ],
    ['ModifyDBResourceGroup', create, 400, 'InvalidPoolName.NotFound'],
    ['DeleteDBResourceGroup', { GroupName: 'user_default' }, 400, 'OperationDenied'],
    ['BindDBResourceGroupWithUser', { GroupName: 'team', GroupUser: 'a,b' }, 400, 'InvalidPoolUser.Malformed'],
    ['UnbindDBResourceGroupWithUser', { GroupName: 'team', GroupUser: '' }, 400, 'MissingGroupUser'],
    ['DescribeClusterResourceUsage', { ...range, EndTime: 'today' }, 400, 'InvalidEndTime.Malformed'],
    ['constructor', {}, 404, 'InvalidAction.NotFound'],
  ])('%s with %j is %d %s', async (action, parameters, status, code) => {
    const body = { RequestId: expect.any(String), HostId: new URL(lab.url).host, Code: code };
    await expect(call(action, parameters)).rejects.toMatchObject({ status, body });
  });

  test("a key's roles and pools apply, and it must be a signing key", async () => {
    const describeWith = (key: Key) => call('DescribeDBResourceGroup', {}, { key });
    const [viewer, nodeRead, elsewhere, plain] = await Promise.all(
      [
        { roles: ['viewer'] },
        { roles: ['node-read'] },
        { roles: ['admin'], pools: ['empty'] },
        { roles: ['admin'], signing: false },
      ].map(newKey),
    );
    expect((await describeWith(viewer)).GroupsInfo).toHaveLength(2);
    await expect(call('DeleteDBResourceGroup', { GroupName: 'team' }, { key: viewer })).rejects.toMatchObject({
      status: 403,
    });
    await expect(describeWith(nodeRead)).rejects.toMatchObject({ status: 403 });
    expect((await call('DescribeClusterResourceUsage', range, { key: nodeRead })).Code).toBe(200);
    await expect(describeWith(elsewhere)).rejects.toMatchObject(refusal(400, 'InvalidDBClusterId.NotFound'));
    await expect(describeWith(plain)).rejects.toMatchObject(refusal(404, 'InvalidAccessKeyId.NotFound'));

    const url = `${lab.url}/?Action=DescribeDBResourceGroup&DBClusterId=gpu`;
    expect(await (await fetch(url)).json()).toMatchObject({ Code: 'MissingAccessKeyId' });
    expect((await fetch(url, { headers: { authorization: `Bearer ${plain.id}:${plain.secret}` } })).status).toBe(200);
  });

  test('what a signature does not cover decides nothing', async () => {
    const headers = {
      'x-acs-action': 'DeleteDBResourceGroup',
      'x-acs-date': iso(Date.now()),
      'x-acs-signature-nonce': 'n',
    };
    const authorization = `ACS3-HMAC-SHA256 Credential=${admin.id},SignedHeaders=host;x-acs-date,Signature=00`;
    const unsigned = await fetch(`${lab.url}/?DBClusterId=gpu`, {
      method: 'POST',
      headers: { ...headers, authorization },
    });
    expect(await unsigned.json()).toMatchObject({ Code: 'IncompleteSignature' });
    const byParameter = await call('DescribeDBResourceGroup', { Action: 'DeleteDBResourceGroup', GroupName: 'team' });
    expect(byParameter.GroupsInfo).toHaveLength(1);
  });
});

describe('ModelArts', () => {
  const get = (path: string, query = {}, key = admin, project = 'proj') =>
    callModelArts(lab.url, key, project, path, query);
  const flavors = ['poolstat.8u.2x.ascend-910b3', 'poolstat.8u.2x.nvidia-a100'];

  test.each([
    'pools',
    'pools/gpu',
    'pools/gpu/monitor',
    'pools/gpu/nodes',
    'pools/gpu/workloads',
    'statistics/pools',
    'statistics/pools/gpu/workloads',
    'metrics/runtime/pools',
  ])('%s takes the right secret, and no wrong secret or stale date', async (path) => {
    expect(Object.keys(await get(path, { unused: "a b+c*~'é&=%" }))).not.toHaveLength(0);
    const refused = { ...refusal(401, 'APIGW.0301'), requestId: expect.stringMatching(/^[\da-f]{32}$/) };
    await expect(get(path, {}, wrongSecret(admin))).rejects.toMatchObject(refused);
    lab.nowMs = Date.now() - 16 * MINUTE_MS;
    await expect(get(path)).rejects.toMatchObject({ ...refused, message: expect.stringContaining('expired') });
  });

  test('the monitor', async () => {
    const query = { time_range: `${START_MS}.-1.1`, statistics: 'average', period: '60' };
    await eventually(async () =>
      expect((await get('pools/gpu/monitor', query)).metrics[2]).toEqual({
        metric: { dimensions: [{ name: 'clusterId', value: poolUuid }], metricName: 'gpuUtil', namespace: 'PAAS.AGGR' },
        dataPoints: [{ timestamp: START_MS, unit: 'Percent', statistics: [{ statistic: 'average', value: 40 }] }],
      }),
    );
  });

  test('pools, their statistics and their runtime metrics', async () => {
    expect(await get('pools/gpu')).toMatchObject({
      kind: 'Pool',
      metadata: {
        name: 'gpu',
        labels: { 'os.modelarts/name': 'gpu' },
        annotations: { 'os.modelarts/description': 'Training' },
      },
      spec: { type: 'Dedicate', resources: flavors.map((flavor) => ({ flavor, count: 1, maxCount: 1 })) },
      status: {
        phase: 'Running',
        resources: { available: flavors.map((flavor) => ({ flavor, azs: [{ count: 1 }] })), abnormal: [] },
      },
    });
    const names = async (query: object, ...rest) =>
      (await get('pools', query, ...rest)).items.map(({ metadata }) => metadata.name);
    expect(await names({ status: 'created', workspaceId: '0' })).toEqual(['empty', 'gpu']);
    expect(await names({ labelSelector: 'os.modelarts/name in (gpu, x),!other' })).toEqual(['gpu']);
    expect(await names({ labelSelector: 'os.modelarts/name!=gpu' })).toEqual(['empty']);
    expect([
      await names({ status: 'failed' }),
      await names({ workspaceId: '7' }),
      await names({}, admin, 'other'),
    ]).toEqual([[], [], []]);
    expect((await get('statistics/pools')).statistics.status).toEqual({
      created: 2,
      creating: 0,
      failed: 0,
      pending: 0,
      deleting: 0,
    });
    expect((await get('metrics/runtime/pools')).items[1].table).toMatchObject({
      allocated: { value: { cpu: '4', memory: '8388608Ki', 'nvidia-a100': '1', 'ascend-910b3': '1' }, window: '1m' },
      capacity: { value: { cpu: '16', 'nvidia-a100': '2' }, maxValue: { cpu: '16' } },
    });
    lab.nowMs += 5 * MINUTE_MS;
    expect((await get('pools/gpu')).status).toMatchObject({ phase: 'Abnormal', resources: { available: [] } });
    expect((await get('pools/gpu/workloads', { status: 'Running' })).items).toEqual([]);
  });

  test('nodes, a page at a time', async () => {
    const first = await get('pools/gpu/nodes', { limit: 1 });
    expect(first).toMatchObject({
      kind: 'NodeList',
      metadata: { remainingItemCount: 1 },
      items: [{ metadata: { name: 'a' } }],
    });
    const second = await get('pools/gpu/nodes', { limit: 1, continue: first.metadata.continue });
    expect(second.metadata).toEqual({ continue: '', remainingItemCount: 0 });
    expect(second.items[0].status).toEqual({
      ...{ phase: 'Available', az: 'default', privateIp: '10.0.0.2' },
      resources: { cpu: '8', memory: '33554432Ki', 'huawei.com/ascend-snt9': '2' },
      availableResources: { cpu: '6', memory: '29360128Ki', 'huawei.com/ascend-snt9': '1' },
    });
  });

  test('workloads, running and waiting', async () => {
    expect((await get('pools/gpu/workloads', { sort: 'create_time', ascend: true })).items).toMatchObject([
      {
        ...{
          name: 'train',
          jobUUID: '41',
          type: 'train',
          status: 'Running',
          createTime: START_MS,
          runningDuration: 300,
        },
        resourceRequirement: { cpu: '4 Cores', memory: '8 GiB', 'nvidia.com/gpu': '1', 'huawei.com/ascend-snt9': '1' },
        hostIps: ['10.0.0.1', '10.0.0.2'],
      },
      {
        name: 'next',
        status: 'Queue',
        pendingDuration: 60,
        pendingPosition: 1,
        resourceRequirement: { 'nvidia.com/gpu': '8' },
      },
      { name: 'serve', type: 'infer' },
    ]);
    const names = async (query: object, key = admin) =>
      (await get('pools/gpu/workloads', query, key)).items.map(({ name }) => name);
    expect(await names({ offset: 1, limit: 1 })).toEqual(['next']);
    expect(await names({ type: 'infer' })).toEqual(['serve']);
    expect(await names({ hostip: ['10.0.0.9', '10.0.0.1'] })).toEqual(['train']);
    expect(await names({}, await newKey({ roles: ['job-read'], namespaces: ['web'] }))).toEqual(['serve']);
    const { statistics } = await get('statistics/pools/gpu/workloads');
    expect(statistics.total).toBe(3);
    expect(statistics.items[0]).toMatchObject({
      type: 'train',
      total: 2,
      status: { Queue: 1, Running: 1, Pending: 0 },
    });
  });

  test.each([
    ['pools/gpu/workloads', { limit: 501 }],
    ['pools/gpu/workloads', { status: 'Asleep' }],
    ['pools/gpu/nodes', { continue: 'x' }],
    ['pools/gpu/monitor', { period: 61 }],
    ['pools', { labelSelector: 'a=(' }],
  ])('%s with %j is a bad request', (path, query) =>
    expect(get(path, query)).rejects.toMatchObject(refusal(400, 'ModelArts.50004000')),
  );

  test("a key's roles and pools apply", async () => {
    const key = await newKey({ roles: ['node-read'], pools: ['empty'] });
    expect((await get('pools', {}, key)).items).toHaveLength(1);
    await expect(get('pools/empty/workloads', {}, key)).rejects.toMatchObject({ status: 403 });
    for (const hidden of [
      () => get('pools/gpu/monitor', {}, key),
      () => get('pools/gpu', {}, admin, 'other'),
      () => get('pools/no such'),
    ]) {
      await expect(hidden()).rejects.toMatchObject({
        ...refusal(404, 'ModelArts.50015001'),
        message: 'pool not found',
      });
    }
  });
});
