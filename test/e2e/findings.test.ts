import { describe, expect, jest, test } from '@jest/globals';
import { OomFaults } from '../../agent/host/faults/oom-faults.js';
import { lastingFault } from '../../agent/links/messages.js';
import { Checker } from '../../aggregator/features/findings/checker.js';
import { fleetOnce } from '../../aggregator/features/findings/checks/fleet.js';
import { ownChecks } from '../../aggregator/features/findings/feature.js';
import { checkFindingKind } from '../../aggregator/model/finding-kinds.js';
import { PoolstatError } from '../../common/errors.js';
import { GIB, HOUR_MS, MINUTE_MS } from '../../common/units.js';
import { EventServiceDefinition as Events } from '../../proto/generated/poolstat/v1/events.js';
import { FindingServiceDefinition as Findings } from '../../proto/generated/poolstat/v1/findings.js';
import { NodeServiceDefinition as Nodes } from '../../proto/generated/poolstat/v1/nodes.js';
import { SchedulerServiceDefinition as Schedulers } from '../../proto/generated/poolstat/v1/schedulers.js';
import { type Parts, type Site, siteOn, withJob } from '../support/findings-site.js';
import { refusal, startKeyedLab } from '../support/keyed-lab.js';
import { startLab } from '../support/lab.js';
import { runProgram } from '../support/processes.js';
import { eventually } from '../support/wait.js';

const START = Date.UTC(2026, 2, 1);
const newSite = async (): Promise<Site> => siteOn(await startLab(START));
const LOST = { deviceId: 'GPU-0', kind: 'device-lost', severity: 'critical', message: 'it fell off the bus' };
const lost = (): Parts => withJob({ health: 'failed' }, { faults: [LOST] });
const disk = (percent?: number): Parts => {
  const sizes = percent === undefined ? {} : { usedBytes: percent * GIB, availableBytes: (100 - percent) * GIB };
  return { sample: { host: { filesystems: [{ mountpoint: '/scratch', ...sizes }] } } };
};

describe('a fault', () => {
  test('has its start, cause, jobs and next step, outlasts silence, and ends with recovery', async () => {
    const site = await newSite();
    await site.run(2, { n1: withJob() });
    await site.run(1, { n1: lost() });
    const [fault] = await site.settled();
    expect(fault).toMatchObject({
      ...{ kind: 'device-lost', severity: 'critical', node: 'n1', sinceMs: START + 3 * MINUTE_MS },
      message: 'n1 device 0 has failed: it fell off the bus',
      nextStep: expect.stringContaining('power-cycle'),
      jobs: [{ id: 'job-1', name: 'train', owner: 'ada', namespace: 'ml', group: 'user_default' }],
    });

    await site.run(10, {});
    await eventually(async () =>
      expect(await site.list()).toMatchObject([
        { id: fault.id, unconfirmed: 'its node is silent' },
        { kind: 'node-down', sinceMs: START + 3 * MINUTE_MS, jobs: [{ owner: 'ada' }] },
      ]),
    );
    await site.run(1, { n1: withJob({ health: 'unknown' }) });
    expect(await site.settled()).toMatchObject([{ id: fault.id, sinceMs: fault.sinceMs }]);
    await site.run(15, { n1: withJob() });
    expect(await site.settled()).toEqual([]);
  });

  test('that is over at once is listed for an hour, with the owner of the job that it ended', async () => {
    const site = await newSite();
    const xid = { deviceId: 'GPU-0', kind: 'xid-94', severity: 'warning', message: 'Xid 94', momentary: true };
    const after = (faults: object[]): Parts => {
      const { facts, sample } = withJob({}, { faults });
      return { facts: { ...facts, allocations: [] }, sample: { ...sample, allocations: [] } };
    };
    await site.run(1, { n1: withJob() });
    await site.run(1, { n1: after([xid, { ...xid, kind: 'xid-13', severity: 'info' }]) });
    const happenedMs = site.lab.nowMs;
    expect(await site.settled()).toMatchObject([
      { kind: 'xid-94', happenedMs, jobs: [{ name: 'train', owner: 'ada' }] },
    ]);
    await site.run(59, { n1: after([]) });
    expect(await site.settled()).toHaveLength(1);
    await site.run(2, { n1: after([]) });
    expect(await site.settled()).toEqual([]);
  });

  test("of a link, the host or a driver says what is wrong, and has the agent's own next step", async () => {
    const site = await newSite();
    const down = (more: object) => [{ reading: {}, past: { down: 'Polling' }, ...more }] as never;
    const faults = [
      lastingFault({ deviceId: '', id: 'mlx5_0/1', kind: 'infiniband' }, 'link-down', down({})),
      lastingFault(
        { deviceId: 'GPU-0', id: 'nvlink', kind: 'nvlink' },
        'link-flapping',
        down({ reading: { number: 3 } }),
      ),
      ...new OomFaults().of(1, []),
      { kind: 'nvidia-driver-not-loaded', severity: 'warning', message: 'it is not loaded; load it with modprobe' },
    ];
    await site.run(1, { n1: withJob({}, { faults }) });
    const findings = (await site.settled()).sort((a, b) => (a.kind < b.kind ? -1 : 1));
    expect(findings.map(({ message, nextStep }) => `${message} | ${nextStep}`)).toEqual([
      expect.stringMatching(/^n1 has a link down: InfiniBand port mlx5_0\/1 is down \(Polling\) \| Check its cable/),
      expect.stringMatching(/^n1 device 0 has a flapping link: .*NVLink 3 .* \| Drain the device/),
      'n1 has a fault: it is not loaded | Load it with modprobe.',
      expect.stringMatching(/^n1 had an OOM kill: the kernel killed 1 process .* \| See in dmesg/),
    ]);
    expect(findings.map(({ jobs }) => jobs[0]?.owner).slice(0, 3)).toEqual(['ada', 'ada', 'ada']);
    for (const { kind } of findings) checkFindingKind(kind);
  });

  test('in a backlog that is still on its way is no finding', async () => {
    const site = await newSite();
    await site.run(1, { n1: withJob() });
    site.lab.nowMs += 3 * HOUR_MS;
    await eventually(async () => expect(await site.list()).toMatchObject([{ kind: 'node-down' }]));
    await site.send('n1', START + MINUTE_MS, 5, lost());
    expect(await site.settled()).toMatchObject([{ kind: 'node-down' }]);
  });
});

describe('a threshold', () => {
  test('waits for its duration, does not flap, and does not end on an unknown reading', async () => {
    const site = await newSite();
    await site.run(4, { n1: disk(94) });
    await site.run(1, { n1: disk(89) });
    await site.run(4, { n1: disk(94) });
    expect(await site.settled()).toEqual([]);
    await site.run(1, { n1: disk(94) });
    const finding = { kind: 'disk-full', sinceMs: START + 5 * MINUTE_MS };
    const message = 'n1 is running out of disk space: /scratch is 94% full (6.0 GiB left)';
    expect(await site.settled()).toMatchObject([{ ...finding, message }]);

    for (const [minutes, percent] of [
      [5, 89],
      [1, 50],
      [1, 91],
      [1, 50],
      [5, undefined],
      [1, 50],
    ]) {
      await site.run(minutes!, { n1: disk(percent) });
      const unconfirmed = percent === undefined ? 'it cannot be read' : undefined;
      expect(await site.settled()).toMatchObject([{ ...finding, unconfirmed }]);
    }
    await site.run(2, { n1: disk(50) });
    expect(await site.settled()).toEqual([]);
  });

  test('reads no history until a level that it saw rise can have lasted, and is then on time', async () => {
    const site = await newSite();
    await site.run(1, { n1: disk(50) });
    await site.settled();
    const history = jest.spyOn(site.lab.store.compacted, 'history');
    await site.run(4, { n1: disk(94) });
    expect(await site.settled()).toEqual([]);
    expect(history).not.toHaveBeenCalled();
    await site.run(1, { n1: disk(94) });
    expect(await site.settled()).toMatchObject([{ kind: 'disk-full', sinceMs: START + MINUTE_MS }]);
  });

  test('holds for memory and each device, and a pool can change it', async () => {
    const site = await newSite();
    const memory = { sample: { host: { memoryTotalBytes: 100 * GIB, memoryAvailableBytes: 4 * GIB } } };
    const nodes = { full: memory, hot: withJob({ temperatureCelsius: 86 }), warm: withJob({ temperatureCelsius: 70 }) };
    await site.run(10, nodes);
    const summary = async () => (await site.settled()).map(({ kind, node, severity }) => `${severity} ${kind} ${node}`);
    expect(await summary()).toEqual(['warning memory-full full', 'warning device-hot hot']);

    await site.cli('thresholds', 'set', 'device-hot', '--limit', '70C', '--pool', 'default');
    await site.cli('thresholds', 'set', 'device-hot', '--severity', 'critical');
    await site.cli('thresholds', 'set', 'memory-full', '--off');
    expect(await summary()).toEqual(['critical device-hot hot', 'critical device-hot warm']);
    expect((await site.cli('thresholds', 'reset', 'device-hot', '--pool', 'default')).stdout).toMatch(
      /85 C +5m +80 C +critical/,
    );
    expect((await site.cli('thresholds', 'set', 'disk-full', '--limit', '0.9')).stderr).toContain(
      'is in percent, above 1',
    );
  });

  test('of idleness has the cost, and ends when the device is used', async () => {
    const site = await newSite();
    await site.cli('billing', 'set', '--currency', 'EUR');
    await site.cli('prices', 'set', 'H100', '3', '--from', '2026-01-01');
    await site.run(1, { n1: withJob() });
    const idle = { n1: withJob({ utilizationPercent: 0 }) };
    await site.run(29, idle);
    expect(await site.settled()).toEqual([]);
    await site.run(11, idle);
    const [finding] = await site.settled();
    expect(finding).toMatchObject({ kind: 'device-idle', sinceMs: START + MINUTE_MS, jobs: [{ owner: 'ada' }] });
    expect(finding.wastedCost).toBeCloseTo(2);
    expect(finding.cause).toBe('idle for 40m, 0.7 device-hours lost, which cost 2.00 EUR');
    await site.run(5, { n1: withJob({ utilizationPercent: undefined }) });
    expect(await site.settled()).toMatchObject([{ id: finding.id, unconfirmed: "its devices' use is unknown" }]);
    await site.run(1, { n1: withJob() });
    expect(await site.settled()).toEqual([]);
  });

  test('of waiting needs free devices that last, and leaves out held jobs', async () => {
    const site = await newSite();
    const job = (id: string, devicesEach: number, more = {}) => ({
      ...{ id, owner: 'bo', queue: 'gpu', submittedMs: START - HOUR_MS, asks: [{ parts: 1, devicesEach }] },
      ...more,
    });
    const waitingJobs = [
      job('fits', 1),
      job('large', 2),
      job('held', 1, { reason: 'JobHeldUser' }),
      job('new', 1, { submittedMs: START }),
    ];
    const { facts, sample } = withJob();
    const step = async (minutes: number, jobs?: object[]) => {
      await site.run(minutes, { n1: { facts: { devices: facts!.devices }, sample: { devices: sample!.devices } } });
      const records = [{ scheduler: 'slurm', timeMs: site.lab.nowMs, intervalMs: MINUTE_MS, waitingJobs: jobs }];
      if (jobs) await site.lab.client.call(Schedulers, 'pushSchedulerRecords', { pool: 'default', records });
      return (await site.settled()).filter(({ kind }) => kind === 'job-waiting');
    };
    expect(await step(1, waitingJobs)).toEqual([]);
    expect(await step(2, waitingJobs)).toMatchObject([
      { title: '1 job waits in gpu while devices are free', jobs: [{ id: 'fits', owner: 'bo' }] },
    ]);
    expect(await step(10)).toMatchObject([{ unconfirmed: 'a scheduler cannot be read' }]);
    expect(await step(1, [])).toHaveLength(1);
    expect(await step(2, [])).toEqual([]);
  });
});

test('another aggregator has the same list, and carries it on', async () => {
  const first = await newSite();
  await first.run(6, { n1: disk(95), n2: lost() });
  const [{ id }] = await first.settled();
  await first.lab.client.call(Findings, 'acknowledgeFindings', { ids: [id] });
  const before = await first.list();
  expect(before).toHaveLength(2);
  const second = siteOn(await startLab(first.lab.nowMs, { redisUrl: first.lab.redisUrl }));
  expect(await second.list()).toEqual(before);
  await first.lab.aggregator.stop();
  expect(await second.settled()).toEqual(before);
});

test('acknowledgements and silences are events with their author, and keys see only their own', async () => {
  const lab = await startKeyedLab();
  const site = siteOn(lab, lab.adminKeyFile);
  await site.run(31, { n1: lost(), n2: withJob({ utilizationPercent: 0 }) });
  const [fault, idle] = await site.settled();
  const seenBy = async (key: object) =>
    (await (await lab.newKey(key)).client.call(Findings, 'listFindings', {})).findings;
  expect(await seenBy({ roles: ['node-read'] })).toMatchObject([{ id: fault.id, jobs: [] }]);
  expect(await seenBy({ roles: ['job-read'], namespaces: ['ml'] })).toMatchObject([
    { id: idle.id, jobs: [{ owner: 'ada' }] },
  ]);
  expect(await seenBy({ roles: ['job-read'], namespaces: ['other'] })).toEqual([]);
  const outsider = await lab.newKey({ roles: ['admin'], pools: ['other'] });
  await expect(outsider.client.call(Findings, 'acknowledgeFindings', { ids: [fault.id] })).rejects.toMatchObject(
    refusal('not-found', /no finding/),
  );
  await expect(
    outsider.client.call(Findings, 'setThreshold', { kind: 'disk-full', enabled: false }),
  ).rejects.toMatchObject(refusal('denied', /limited/));

  const oncall = await lab.newKey({ roles: ['admin'] });
  const cli = (...args: string[]) => runProgram('cli', [...args, '--address', lab.grpc, '--key-file', oncall.keyFile]);
  await cli('findings', 'ack', fault.id.slice(0, 6), '--note', 'on my way');
  expect((await cli('silences', 'add', '--node', 'n[1-3]', '--for', '2h', '--reason', 'x')).stderr).toContain(
    'no node "n3"',
  );
  expect((await cli('silences', 'add', '--for', '2h', '--reason', 'x')).stderr).toContain('say what to silence');
  expect((await cli('silences', 'add', '--kind', 'fault', '--for', '2m', '--reason', 'known')).stdout).toContain(
    '1 finding now',
  );
  const handled = {
    acknowledged: { author: oncall.id, note: 'on my way' },
    silenced: { author: oncall.id, reason: 'known' },
  };
  expect(await site.settled()).toMatchObject([
    { id: idle.id, silenced: undefined },
    { id: fault.id, ...handled },
  ]);
  expect((await cli('findings')).stdout).toMatch(
    /n1 device 0 has failed.*\n +Jobs: train \(ada\)\n +Acknowledged by \w+: on my way\n +Silenced/,
  );

  await site.run(2, { n1: lost(), n2: withJob({ utilizationPercent: 0 }) });
  expect(await site.list()).toMatchObject([{ id: fault.id, silenced: undefined }, { id: idle.id }]);
  const { silence } = await oncall.client.call(Findings, 'createSilence', {
    match: { findingId: idle.id },
    reason: 'lunch',
    forSeconds: 600,
  });
  expect((await outsider.client.call(Findings, 'listSilences', {})).silences).toEqual([]);
  expect((await cli('silences')).stdout).toMatch(new RegExp(`^ID .*\n${silence!.id} .* lunch\n$`));
  await cli('silences', 'end', silence!.id);
  const { events } = await lab.admin.call(Events, 'listEvents', { category: 'admin' });
  expect(
    events
      .filter(({ actor }) => actor === oncall.id)
      .map(({ kind }) => kind)
      .sort(),
  ).toEqual(['finding-acknowledged', 'silence-created', 'silence-created', 'silence-ended']);
});

test('maintenance silences a silent node without ending its finding, and retirement ends it', async () => {
  const site = await newSite();
  await site.run(1, { n1: {} });
  await site.run(10, {});
  await eventually(async () => expect(await site.list()).toMatchObject([{ kind: 'node-down' }]));
  const setState = (request: object) => site.lab.client.call(Nodes, 'setNodeState', { node: 'n1', ...request });
  await setState({ state: 'maintenance', forSeconds: 600, reason: 'fans' });
  await eventually(async () =>
    expect((await site.lab.client.call(Events, 'listEvents', { openOnly: true })).events).toEqual([]),
  );
  expect(await site.settled()).toMatchObject([{ kind: 'node-down', silenced: { id: 'maintenance', reason: 'fans' } }]);
  await site.run(10, {});
  await eventually(async () =>
    expect(await site.list()).toMatchObject([{ sinceMs: START + MINUTE_MS, silenced: undefined }]),
  );
  await setState({ state: 'retired' });
  expect(await site.settled()).toEqual([]);
});

test('flags acknowledge many findings at once, and a misspelt kind does not pass for an empty list', async () => {
  const site = await newSite();
  await site.run(6, { n1: disk(95), n2: disk(95), n3: lost() });
  await site.settled();
  expect((await site.cli('findings', 'ack')).stderr).toContain('give either the ids');
  expect((await site.cli('findings', '--kind', 'disk-ful')).stderr).toContain('did you mean disk-full?');
  expect((await site.cli('findings', 'ack', '--kind', 'disk-full')).stdout.match(/^Acknowledged/gm)).toHaveLength(2);
  expect((await site.list()).filter(({ acknowledged }) => !acknowledged)).toMatchObject([{ node: 'n3' }]);
});

test('a check that fails keeps its findings, and is one itself', async () => {
  const site = await newSite();
  await site.run(6, { n1: disk(95) });
  await site.settled();
  const { thresholds } = site.lab.store.findings;
  const all = thresholds.all.bind(thresholds);
  thresholds.all = () => Promise.reject(new PoolstatError('unavailable', 'no answer'));
  await site.settled();
  await site.run(5, { n1: disk(10) });
  expect(await site.settled()).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ kind: 'check-failed', message: 'Poolstat cannot check levels: no answer' }),
      expect.objectContaining({ kind: 'disk-full', unconfirmed: 'its check has failed' }),
    ]),
  );
  thresholds.all = all;
  expect(await site.settled()).toMatchObject([{ kind: 'disk-full', unconfirmed: undefined }]);
});

test('a restore that is under way ends no finding', async () => {
  const site = await newSite();
  await site.run(1, { broken: lost() });
  const { store } = site.lab;
  await site.settled();
  const before = [...(await store.findings.open.all()).keys()];
  expect(before).toHaveLength(1);
  await store.backups.beginRestore(true);
  await new Checker(site.lab.aggregator.context, ownChecks(site.lab.aggregator.context)).run(
    new AbortController().signal,
  );
  expect([...(await store.findings.open.all()).keys()]).toEqual(before);
});

test('a round of checks decodes no report of a node that is well', async () => {
  const site = await newSite();
  await site.run(1, { well: withJob(), broken: lost() });
  await site.settled();
  const checks = ownChecks(site.lab.aggregator.context);
  for (const check of checks) await check.run([], fleetOnce(site.lab.aggregator.context));
  const views = jest.spyOn(site.lab.store.views, 'views');
  for (const check of checks) await check.run([], fleetOnce(site.lab.aggregator.context));
  expect(new Set(views.mock.calls.flatMap(([, names]) => names))).toEqual(new Set(['broken']));
});
