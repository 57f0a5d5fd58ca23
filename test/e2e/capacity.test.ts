import { beforeAll, describe, expect, test } from '@jest/globals';
import { DAY_MS, HOUR_MS, MINUTE_MS } from '../../common/units.js';
import { CapacityServiceDefinition } from '../../proto/generated/poolstat/v1/capacity.js';
import { JobServiceDefinition } from '../../proto/generated/poolstat/v1/jobs.js';
import { LedgerServiceDefinition } from '../../proto/generated/poolstat/v1/ledger.js';
import { NodeServiceDefinition } from '../../proto/generated/poolstat/v1/nodes.js';
import { booksOf } from '../support/billing-lab.js';
import { startKeyedLab } from '../support/keyed-lab.js';
import { type Lab, report, startLab } from '../support/lab.js';
import { runProgram } from '../support/processes.js';
import { eventually } from '../support/wait.js';

const START_MS = Date.UTC(2026, 7, 3, 12);
const at = (minute: number) => START_MS + minute * MINUTE_MS;
const BOOT = { bootMs: START_MS - DAY_MS };
const DEVICES = [0, 1].map((index) => ({ id: `d${index}`, index, model: 'H100', vendor: 'nvidia' }));
const JOB = {
  id: 'j',
  runtime: 'slurm',
  name: 'j',
  owner: 'ada',
  startedMs: START_MS,
  reserved: { cpuCores: 4 },
  devices: [{ deviceId: 'd0' }],
};

/** Reports of 5 minutes from a node with two H100s. */
function minutes(from: number, to: number, { jobs = [JOB], facts = {}, sample = {}, second = {} } = {}) {
  const readings = DEVICES.map(({ id, index }) => ({
    id,
    health: 'ok',
    utilizationPercent: 90,
    ...(index === 1 && second),
  }));
  return Array.from({ length: (to - from) / 5 }, (_, step) =>
    report(at(from + 5 * step), at(from + 5 * step + 5), {
      facts: { host: BOOT, devices: DEVICES, allocations: jobs, ...facts },
      sample: { devices: readings, allocations: jobs.map(({ id }) => ({ id, usage: { cpuCores: 1 } })), ...sample },
    }),
  );
}

let lab: Lab;
let pools = 0;
beforeAll(async () => {
  lab = await startLab(at(0), { poolShards: 1 });
});

/** A node in a pool of its own. */
function newNode() {
  const pool = `pool-${++pools}`;
  const node = `node-${pools}`;
  const range = (from: number, to: number) => ({ pool, sinceMs: at(from), untilMs: at(to) });
  return {
    pool,
    send: (reports, options = {}) => lab.send(node, reports, { pool, ...options }),
    becomes: (state: string) => lab.client.call(NodeServiceDefinition, 'setNodeState', { node, state }),
    capacity: async (from: number, to: number, more = {}) =>
      (await lab.client.call(CapacityServiceDefinition, 'getCapacity', { ...range(from, to), ...more })).total,
    usage: (from: number, to: number, more = {}) =>
      lab.client.call(LedgerServiceDefinition, 'getUsage', { ...range(from, to), ...more }),
    name: node,
    range,
    key: (name: string) => `poolstat:{${pool}:0}:${name}`,
  };
}
async function clippedExport(request: object, client = lab.client) {
  const answers = [];
  for await (const answer of client.stream(JobServiceDefinition, 'exportAllocations', { ...request, clip: true }))
    answers.push(answer);
  return { ...answers.at(-1), allocations: answers.flatMap(({ allocations }) => allocations) };
}
const hours = (held: number, free: number, unavailable: number, unmeasured: number) => ({
  ...{ held, free, unavailable, unmeasured },
  total: held + free + unavailable + unmeasured,
});

describe('half an hour without reports', () => {
  const user = { processes: [{ pid: 7, user: 'bo' }] };
  const skewed = (clockSkewSeconds: number) => ({ agent: { clockSkewSeconds } });
  const around = (after: object) => [...minutes(0, 15, { sample: skewed(0) }), ...minutes(45, 60, after)];
  beforeAll(() => void (lab.nowMs = at(61)));

  test('is charged as an estimate when the boot, run and grant are the same', async () => {
    const node = newNode();
    await node.send([...minutes(0, 15, { second: user }), ...minutes(45, 60, { second: user })]);
    const { rows, notes, unmeasuredDeviceHours } = await node.usage(0, 60);
    expect(rows).toMatchObject([
      {
        key: 'ada',
        deviceHours: { busy: 0.5, unknown: 0.5 },
        estimatedDeviceHours: 0.5,
        reservedCoreHours: 4,
        coreHours: 0.5,
      },
      { key: 'bo', deviceHours: { held: 0.5 }, estimatedDeviceHours: 0 },
    ]);
    expect(unmeasuredDeviceHours).toBe(0.5);
    expect(notes.join('\n')).toMatch(
      /0\.50 device-hours are estimated: there was no report[^]*0\.50 device-hours were not measured/,
    );
    expect((await node.capacity(0, 60)).deviceHours).toEqual(hours(1.5, 0, 0, 0.5));
  });

  test.each([
    ['the host has rebooted', { facts: { host: { bootMs: at(20) } } }],
    ['the job has been run again', { jobs: [{ ...JOB, startedMs: at(40) }] }],
    ['it has another device', { jobs: [{ ...JOB, devices: [{ deviceId: 'd1' }] }] }],
    ['it has more cores', { jobs: [{ ...JOB, reserved: { cpuCores: 8 } }] }],
    ['the agent only repeats what it knew', { sample: { allocationsUnknown: true } }],
    ["the aggregator's clock has jumped by as much", { sample: skewed(-1800) }],
  ])('is unmeasured when %s', async (_, after) => {
    const node = newNode();
    await node.send(around(after));
    expect((await node.capacity(0, 60)).deviceHours).toMatchObject({ total: 2, held: 0.5, unmeasured: 1 });
  });

  test('is told in the totals of a job that it was not charged to, unless the job began anew', async () => {
    const notesAfter = async (after: object) => {
      const { send, pool } = newNode();
      await send(around(after));
      const { allocations } = await lab.client.call(JobServiceDefinition, 'getJob', { pool, id: 'j' });
      return allocations.map(({ totals }) => totals.notes.filter((note) => note.includes('not measured')));
    };
    expect(await notesAfter({ facts: { host: { bootMs: at(20) } } })).toEqual([
      ['0.50 allocation-hours were not measured, and are not charged'],
    ]);
    expect(await notesAfter({ jobs: [{ ...JOB, startedMs: at(40) }] })).toEqual([[], []]);
  });

  test('is bridged in a range that ends inside it, before and after compaction', async () => {
    const node = newNode();
    await node.send(around({}));
    expect((await node.capacity(15, 30)).deviceHours).toEqual(hours(0.25, 0, 0, 0.25));
    await lab.compacted();
    expect((await node.capacity(15, 30)).deviceHours).toEqual(hours(0.25, 0, 0, 0.25));
  });
});

test("a node's state is the one that it had at the time, and it counts until it is retired", async () => {
  const node = newNode();
  const expectAll = async () => {
    expect((await node.capacity(0, 60)).deviceHours).toEqual(hours(0, 1, 1, 0));
    expect((await node.capacity(60, 120)).deviceHours).toEqual(hours(0, 0, 1, 1));
    expect((await node.capacity(120, 300)).deviceHours).toEqual(hours(0, 1, 0, 1));
  };
  const until = async (minute: number, state: string) => {
    lab.nowMs = at(minute);
    await node.becomes(state);
  };
  lab.nowMs = at(30);
  await node.send(minutes(0, 30, { jobs: [] }));
  await until(30, 'maintenance');
  lab.nowMs = at(60);
  await node.send(minutes(30, 60, { jobs: [] }));
  await until(90, 'active');
  await until(150, 'retired');
  await until(240, 'active');
  lab.nowMs = at(270);
  await node.send(minutes(240, 270, { jobs: [] }));
  await until(270, 'retired');
  lab.nowMs = at(301);
  await expectAll();
  await lab.compacted();
  await expectAll();
});

test('a node that moves counts in one pool at a time', async () => {
  const [from, to] = [newNode(), newNode()];
  lab.nowMs = at(400);
  await from.send(minutes(300, 330));
  await from.send(minutes(330, 360), { pool: to.pool });
  lab.nowMs += MINUTE_MS;
  expect((await from.capacity(300, 360)).deviceHours).toEqual(hours(0.5, 0.5, 0, 0));
  expect((await to.capacity(300, 360)).deviceHours).toEqual(hours(0.5, 0.5, 0, 0));
});

describe('a node that moves while no aggregator hears of it', () => {
  beforeAll(() => void (lab.nowMs = at(401)));

  test('and moves back is not charged in its first pool for the time away', async () => {
    const [home, away] = [newNode(), newNode()];
    await home.send(minutes(300, 315));
    await home.send(minutes(345, 360), { earlier: [{ pool: away.pool, reports: minutes(315, 345) }] });
    expect((await home.capacity(300, 360)).deviceHours).toEqual(hours(0.5, 0.5, 0, 0));
    expect((await away.capacity(300, 360)).deviceHours).toEqual(hours(0.5, 0.5, 0, 0));
    const { job } = await lab.client.call(JobServiceDefinition, 'getJob', { pool: home.pool, id: 'j' });
    expect(job.totals.notes.join()).not.toContain('not measured');
  });

  test('has its gaps since then counted in its new pool', async () => {
    const [from, to] = [newNode(), newNode()];
    await from.send(minutes(300, 315));
    await from.send(minutes(345, 360), { pool: to.pool, earlier: [{ pool: to.pool, reports: minutes(315, 330) }] });
    expect((await from.capacity(300, 360)).deviceHours).toEqual(hours(0.25, 0.25, 0, 0));
    expect((await to.capacity(300, 360)).deviceHours).toEqual(hours(0.75, 0.5, 0, 0.25));
  });
});

test('a bridged job changes its group at the age at which it is handed over', async () => {
  const node = newNode();
  lab.nowMs = at(401);
  const groups = [
    { name: 'short', users: ['ada'], handOvers: [{ afterMs: 330 * MINUTE_MS, target: 'long' }] },
    { name: 'long', users: [], handOvers: [] },
  ];
  await lab.store.policies.update(node.pool, at(0), () => ({ groups }));
  await node.send([...minutes(300, 315), ...minutes(345, 360)]);
  const { rows } = await node.usage(300, 360, { by: 'group' });
  expect(Object.fromEntries(rows.map((row) => [row.key, row.deviceHours.held]))).toEqual({ short: 0.5, long: 0.5 });
});

test('capacity and a clipped export say, as usage does, when the end of a range is not counted', async () => {
  const node = newNode();
  lab.nowMs = at(401);
  await node.send(minutes(300, 330));
  const range = { pool: node.pool, sinceMs: at(300), untilMs: at(325) };
  const note = 'the ledger counts whole quarters of an hour, so the last 10m of this range is not counted';
  expect((await node.usage(300, 325)).notes).toContain(note);
  expect((await lab.client.call(CapacityServiceDefinition, 'getCapacity', range)).notes).toContain(note);
  expect((await clippedExport(range)).notes).toContain(note);
});

test('an agent that restarts without its runtime changes no owner, before or after compaction', async () => {
  const node = newNode();
  const nameless = { ...JOB, name: '', owner: '' };
  const heldByOwner = async () => (await node.usage(300, 360)).rows.map((row) => [row.key, row.deviceHours.held]);
  lab.nowMs = at(401);
  await node.send(minutes(300, 330));
  for (const from of [330, 345]) {
    await lab.compacted();
    await node.send(minutes(from, from + 15, { jobs: [nameless] }));
    expect(await heldByOwner()).toEqual([['ada', (from + 15 - 300) / 60]]);
  }
  await lab.compacted();
  expect(await heldByOwner()).toEqual([['ada', 1]]);
});

test('time that release 0.1.0 counted has a note, even if nothing was held in it', async () => {
  const node = newNode();
  const notes = async (from: number) =>
    (await lab.client.call(CapacityServiceDefinition, 'getCapacity', node.range(from, 360))).notes.join();
  lab.nowMs = at(401);
  await node.send(minutes(300, 330, { jobs: [] }));
  await lab.compacted();
  expect(await notes(300)).not.toContain('only held');
  // The release leaves the same behind, but for this.
  await lab.redis().hdel(node.key(`node:${node.name}`), 'derived-capacity');
  await node.send(minutes(330, 360, { jobs: [] }));
  for (let compactions = 0; compactions < 2; compactions++, await lab.compacted()) {
    expect(await notes(300)).toContain('before 2026-08-03 17:30:00 UTC, only held hours are known');
    expect(await notes(330)).toBe('');
  }
});

test('seven sevenths make one, and the command shows faults, the peak and the 95th percentile', async () => {
  const node = newNode();
  const seventh = (id: number) => ({ ...JOB, id: `s${id}`, devices: [{ deviceId: 'd1', fraction: 1 / 7 }] });
  lab.nowMs = at(601);
  await node.send([
    ...minutes(300, 315, { jobs: [JOB, ...[1, 2, 3, 4, 5, 6, 7].map(seventh)] }),
    ...minutes(315, 345, { second: { health: 'failed' } }),
    ...minutes(345, 360, { facts: { scheduling: { unschedulableReason: 'drained' } } }),
    ...minutes(360, 600, { facts: { scheduling: {} } }),
  ]);
  expect((await node.capacity(300, 315)).deviceHours).toEqual(hours(0.5, 0, 0, 0));
  const range = ['--since', new Date(at(300)).toISOString(), '--until', new Date(at(600)).toISOString()];
  const { stdout } = await runProgram('cli', ['capacity', '--address', lab.grpc, '--pool', node.pool, ...range]);
  expect(stdout).toMatch(
    /^MODEL +DEVICE-H +HELD-H +FREE-H +UNAVAILABLE-H +UNMEASURED-H +FAULT-H +PEAK HELD +P95 HELD\nH100 +10 +5.25 +4 +0.75 +0 +0.5 +2 +1\n/,
  );
});

test("the billing zone's days stay exact when the steps have expired, and marks change no answer", async () => {
  await lab.store.billingSite.update((site) => ({ ...site, timeZone: 'Asia/Shanghai' }));
  const node = newNode();
  const heldByDay = async (timeZone: string) =>
    (await node.usage(-1440, 2880, { by: 'day', timeZone })).rows.map((row) => [row.key, row.deviceHours.held]);
  const days = (first: number, second: number) => [
    ['2026-08-03', first],
    ['2026-08-04', second],
  ];
  const marked = (count: number) =>
    eventually(async () => expect(await lab.redis().zcard(`poolstat:{${node.pool}:0}:ledger-marked`)).toBe(count));
  const expectZones = async (laterHours: number) => {
    expect(await heldByDay('Asia/Shanghai')).toEqual(days(4, 6 + laterHours));
    expect(await heldByDay('Asia/Kathmandu')).toEqual(days(6.25, 3.75 + laterHours));
  };
  // From 12:00 to 22:00 UTC. Shanghai's day ends at 16:00.
  lab.nowMs = at(3000);
  await node.send(minutes(0, 600));
  await expectZones(0);
  await lab.compacted();
  lab.nowMs += 10 * MINUTE_MS;
  await marked(1);
  await expectZones(0);
  await node.send(minutes(600, 660));
  await lab.compacted();
  await expectZones(1);

  lab.nowMs += 91 * DAY_MS;
  await eventually(async () => expect(await lab.redis().exists(`poolstat:{${node.pool}:0}:ledger-fine`)).toBe(0));
  expect(await heldByDay('Asia/Shanghai')).toEqual(days(4, 7));
  const billingDay = await node.usage(240, 240 + 1440);
  expect(billingDay).toMatchObject({ sinceMs: START_MS + 4 * HOUR_MS, total: { deviceHours: { held: 7 } } });
  expect(billingDay.notes.join()).not.toContain('kept by');
  const elsewhere = await node.usage(-720, 720, { by: 'day', timeZone: 'Asia/Kathmandu' });
  expect(elsewhere.rows).toMatchObject([{ key: '2026-08-03', deviceHours: { held: 11 } }]);
  expect(elsewhere.notes[0]).toContain('the ledger is kept by UTC day, and by day in Asia/Shanghai');
});

test('old days from before the billing zone was chosen are counted by all as they say', async () => {
  lab = await startLab(at(601), { poolShards: 1 });
  const node = newNode();
  await node.send(minutes(0, 600));
  await lab.compacted();
  lab.nowMs += 91 * DAY_MS;
  await eventually(async () => expect(await lab.redis().exists(node.key('ledger-fine'))).toBe(0));
  await lab.store.billingSite.update((site) => ({ ...site, timeZone: 'Asia/Shanghai' }));
  // Shanghai's midnight is at minute 240, and UTC's at -720.
  for (const [from, to, counted, held] of [
    [240, 1680, node.range(-720, 1680), 10],
    [-1200, 240, node.range(-1200, -720), 0],
  ] as const) {
    const { sinceMs, untilMs } = counted;
    const answer = { sinceMs, untilMs, total: { deviceHours: { held } } };
    expect(await node.usage(from, to)).toMatchObject(answer);
    expect(await node.usage(from, to, { by: 'job' })).toMatchObject(answer);
    expect(await lab.client.call(CapacityServiceDefinition, 'getCapacity', node.range(from, to))).toMatchObject(answer);
    const allocations = held ? [{ totals: { deviceHours: { held } }, prorated: false }] : [];
    expect(await clippedExport(node.range(from, to))).toMatchObject({ sinceMs, untilMs, allocations });
  }
  const byDay = { ...node.range(-1200, 1680), by: 'day', timeZone: 'Asia/Shanghai' };
  const { rows, notes } = await lab.client.call(CapacityServiceDefinition, 'getCapacity', byDay);
  expect(rows.map((row) => row.deviceHours.held)).toEqual([4, 6]);
  expect(notes.join()).not.toContain('UTC day');
});

describe('with a short --retain-ledger-fine, a billing midnight is still right', () => {
  const HOUR = 60;
  async function startDay() {
    lab = await startLab(at(601), { poolShards: 1, retainLedgerFineMs: DAY_MS });
    await lab.store.billingSite.update((site) => ({ ...site, timeZone: 'Asia/Shanghai' }));
    const node = newNode();
    await lab.send('steady', minutes(0, 600), { pool: node.pool });
    await node.send(minutes(0, 60));
    await lab.compacted();
    return node;
  }
  async function trimmedAt(node, minute: number) {
    lab.nowMs = at(minute);
    const floor = async () => Number(await lab.redis().get(node.key('slot-floor')));
    await eventually(async () => expect(await floor()).toBeGreaterThan(at(minute - 99 * HOUR)));
  }
  async function expectHeldBeforeMidnight(node, held: number) {
    await lab.compacted();
    expect((await node.usage(-1200, 240)).total.deviceHours.held).toBe(held);
    lab.nowMs += 30 * DAY_MS;
    await eventually(async () => expect(await lab.redis().exists(node.key('ledger-fine'))).toBe(0));
    expect((await node.usage(-1200, 240)).total.deviceHours.held).toBe(held);
  }

  test('after a bridge of nearly the late horizon, in a report that is nearly as late', async () => {
    const node = await startDay();
    await trimmedAt(node, 191 * HOUR);
    await node.send(minutes(96 * HOUR, 96 * HOUR + 5));
    await expectHeldBeforeMidnight(node, 8);
  });

  test('after reports have waited for weeks to be compacted', async () => {
    const node = await startDay();
    await node.send(minutes(60, 120));
    await lab.redis().zadd(node.key('due'), at(1000 * HOUR), node.name);
    await trimmedAt(node, 500 * HOUR);
    await lab.redis().zadd(node.key('due'), 0, node.name);
    await expectHeldBeforeMidnight(node, 6);
  });
});

test("a key's clipped export is its usage when an allocation has left its namespace", async () => {
  const keyed = await startKeyedLab({}, at(61));
  const under = (namespace: string) => ({ jobs: [{ ...JOB, namespace }] });
  const reports = [...minutes(0, 15, under('blue')), ...minutes(15, 60, under('secret'))];
  await keyed.send('node', reports, { connection: { keyFile: keyed.adminKeyFile } });
  const { client } = await keyed.newKey({ roles: ['job-read'], namespaces: ['blue'] });
  const range = { sinceMs: at(0), untilMs: at(60) };
  const answers = [await clippedExport(range, client)];
  expect(answers[0].allocations).toMatchObject([{ namespace: 'blue', totals: { deviceHours: { held: 0.25 } } }]);
  for (const by of ['owner', 'job']) {
    answers.push(await client.call(LedgerServiceDefinition, 'getUsage', { ...range, by }));
    expect(answers.at(-1).total.deviceHours.held).toBe(0.25);
  }
  expect(JSON.stringify(answers)).not.toContain('secret');
});

describe('after half a year', () => {
  const DAY = 1440;
  beforeAll(async () => {
    lab = await startLab(at(60), { poolShards: 1 });
  });

  test('a node that was forgotten and returns keeps its past before its new reports are compacted', async () => {
    const node = newNode();
    await node.send(minutes(0, 60));
    await lab.compacted();
    lab.nowMs = at(182 * DAY);
    await eventually(async () => expect((await lab.store.directory.all()).size).toBe(0));
    await node.send(minutes(182 * DAY - 15, 182 * DAY));
    expect((await node.capacity(-720, 720)).deviceHours).toEqual(hours(1, 1, 0, 22));
  });

  test("a job's cost says that its first days have expired", async () => {
    const { send, pool } = newNode();
    await booksOf(lab.client).price('H100', '1', '2026-01-01');
    lab.nowMs = at(184 * DAY);
    await send([...minutes(182 * DAY, 182 * DAY + 5), ...minutes(184 * DAY - 5, 184 * DAY)]);
    await lab.compacted();
    const cost = async () => (await lab.client.call(JobServiceDefinition, 'getJob', { pool, id: 'j' })).cost;
    expect(await cost()).toMatchObject({ amount: '48.00', notes: [] });
    lab.nowMs = at(363 * DAY);
    await eventually(async () => expect((await cost()).amount).toBe('36.00'));
    expect((await cost()).notes).toEqual([expect.stringMatching(/^the cost leaves out .* \(--retain-jobs\)$/)]);
  });
});
