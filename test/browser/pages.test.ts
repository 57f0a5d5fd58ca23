import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from '@jest/globals';
import { GIB, MINUTE_MS } from '../../common/units.js';
import { startKeyedLab } from '../support/keyed-lab.js';
import { report } from '../support/lab.js';
import { eventually } from '../support/wait.js';
import { expectText, numberIn, openTab, type Tab, walk } from './tab.js';

// Two hours of a small site with keys on. The clock then stands still, so that a page and the API must agree exactly.
const START_MS = Date.UTC(2026, 7, 3, 10);
const at = (minutes: number) => START_MS + minutes * MINUTE_MS;
const SERIAL = '1650123456789';
const SWEEPS = 120;
let lab;
let viewerKey: string;

async function api(path: string, body = {}, key = lab.adminToken) {
  const headers = { authorization: `Bearer ${key}` };
  const response = await fetch(`${lab.url}/api/v1/${path}`, { method: 'POST', headers, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(JSON.stringify(answer));
  return answer;
}

async function open(key = lab.adminToken, options = {}) {
  const tab = await openTab(`${lab.url}/`, options);
  await tab.page.goto(`${lab.url}/#/jobs`);
  await tab.page.getByLabel('Key').fill(key);
  await tab.page.keyboard.press('Enter');
  await tab.page.getByRole('navigation').waitFor();
  return tab;
}

function send(node: string, [from, to]: number[], partsAt: (minute: number) => object) {
  const reports = Array.from({ length: to - from }, (_, step) =>
    report(at(from + step), at(from + step + 1), partsAt(from + step)),
  );
  const connection = { keyFile: lab.adminKeyFile };
  return lab.send(node, reports, { intervalMs: MINUTE_MS, connection, labels: { rack: 'r7' } });
}

const job = (name: string, owner: string, ...deviceIds: string[]) => ({
  ...{ id: `alloc-${name}`, jobId: `id-${name}`, name, jobName: name, owner, namespace: owner, runtime: 'nomad' },
  devices: deviceIds.map((deviceId) => ({ deviceId })),
});
const usageOf = (jobs) => jobs.map(({ id }) => ({ id, usage: { cpuCores: 1, memoryUsageBytes: GIB } }));
const suspect = { id: 'GPU-suspect', vendor: 'nvidia', model: 'X100', serial: SERIAL };

/** The card's first host. Its job dies of an Xid after 20 minutes, and another card takes the slot. */
function firstHost(minute: number) {
  const device = {
    ...(minute < 30 ? suspect : { ...suspect, id: 'GPU-spare', serial: '77' }),
    index: 0,
    pciBusId: '0000:18:00.0',
  };
  const jobs = minute < 20 ? [job('crashed', 'ada', device.id)] : [];
  const ending = { outcome: 'failed', exitCode: 3, source: 'runtime' };
  const xid = {
    deviceId: device.id,
    kind: 'xid-79',
    severity: 'critical',
    message: 'fell off the bus',
    momentary: true,
  };
  return {
    facts: { devices: [device], allocations: jobs },
    sample: {
      devices: [{ id: device.id, health: 'ok', utilizationPercent: jobs.length * 90, lifetimeEccUncorrectedErrors: 2 }],
      allocations: usageOf(jobs),
      faults: minute === 19 ? [xid] : [],
      endings: minute === 20 ? { allocations: [{ allocationId: 'alloc-crashed', ending }] } : undefined,
    },
  };
}

/** "train" has the card, and is slowed by a port in the last half hour. "notebook" is idle. The last card has no price. */
function secondHost(minute: number) {
  const isSlow = minute >= 90;
  const devices = [suspect, { id: 'GPU-b', model: 'X100' }, { id: 'GPU-c', model: 'Y200' }].map((one, index) => ({
    ...{ vendor: 'nvidia', index, ...one },
  }));
  const jobs = [job('train', 'ada', suspect.id), job('notebook', 'grace', 'GPU-b'), job('free-ride', 'grace', 'GPU-c')];
  const port = {
    id: 'mlx5_0/1',
    kind: 'infiniband',
    receiveBytesPerSecond: GIB,
    transmitBytesPerSecond: GIB,
    errors: 7,
  };
  const rate = isSlow ? { state: 'degraded', rateGbps: 100, expectedRateGbps: 400 } : { state: 'up', rateGbps: 400 };
  const filesystems = [
    { mountpoint: '/', sizeBytes: 100 * GIB, usedBytes: 20 * GIB, availableBytes: 60 * GIB },
    { mountpoint: '/scratch', sizeBytes: 100 * GIB, usedBytes: 98 * GIB, availableBytes: 2 * GIB },
  ];
  const hot = { deviceId: suspect.id, kind: 'thermal-slowdown', severity: 'warning', message: 'too hot' };
  const slow = { part: port.id, kind: 'link-slow', severity: 'warning', message: 'mlx5_0/1 runs at 100 of 400 Gb/s' };
  return {
    facts: { devices, allocations: jobs },
    sample: {
      host: { cpuTotalCores: 8, cpuUsedCores: 3, filesystems, links: [{ ...port, ...rate }] },
      devices: [
        { id: suspect.id, health: 'ok', utilizationPercent: 99, tensorActivityPercent: isSlow ? 10 : 60 },
        { id: 'GPU-b', health: 'ok', utilizationPercent: 0 },
        { id: 'GPU-c', health: 'ok', utilizationPercent: 50 },
      ],
      allocations: usageOf(jobs),
      faults: isSlow ? [hot, slow] : [],
    },
  };
}

/** A short job and a notice in every minute, which make more than two pages of each. */
function busyHost(minute: number) {
  const jobs = [job(`sweep-${minute}`, 'linus')];
  const faults = [{ kind: `notice-${minute}`, severity: 'info', message: `notice number ${minute}.`, momentary: true }];
  return { facts: { allocations: jobs }, sample: { allocations: usageOf(jobs), faults } };
}

beforeAll(async () => {
  lab = await startKeyedLab({}, at(-1));
  await api('PoolService/CreatePool', { name: 'default' });
  await api('LedgerService/UpdateBillingSettings', { currency: 'EUR', account: 'owner' });
  await api('LedgerService/SetPrice', { price: { model: 'X100', unitPrice: '1200', startDate: '2026-08-01' } });
  lab.nowMs = at(120);
  await send('gpu1', [0, 120], firstHost);
  await send('gpu2', [45, 120], secondHost);
  await send('cpu1', [0, SWEEPS], busyHost);
  await lab.folded();
  viewerKey = (await lab.newKey({ roles: ['viewer'] })).token;
  await eventually(async () => {
    const kinds = (await api('FindingService/ListFindings')).findings.map(({ kind }) => kind);
    expect(kinds).toEqual(expect.arrayContaining(['device-idle', 'disk-full', 'thermal-slowdown', 'link-slow']));
  }, 60_000);
});

const hours = (value: number) => value.toLocaleString('en', { minimumFractionDigits: 1, maximumFractionDigits: 1 });
const bare = (text: string) => text.replaceAll(',', '');
const heading = ({ page }: Tab, name: string) => page.getByRole('heading', { level: 1, name, exact: true }).waitFor();
const column = async (tab: Tab, panel: string, at: number) => (await tab.rows(panel)).map((row) => row[at]);

test('the pool page gives each finding whole: the owner and cost, the card, the filesystem and the next step', async () => {
  const tab = await open();
  await tab.show('pool', 'Pool default');
  const list = tab.panel('Needs attention');
  await expectText(list, /which cost 1500.00 EUR.*notebook \(grace\)/, '/scratch', 'gpu2 device 0');
  const { findings } = await api('FindingService/ListFindings', { pageSize: 20 });
  const items = await list.locator('li').allTextContents();
  expect(items).toHaveLength(findings.length);
  findings.forEach(({ title, cause, nextStep }, place) => {
    for (const text of [title, cause, nextStep]) expect(items[place].toLowerCase()).toContain(text.toLowerCase());
  });
  const isCut = (parts: Element[]) => parts.some((part) => part.scrollWidth > part.clientWidth);
  expect(await list.locator('li, li div, li p').evaluateAll(isCut)).toBe(false);
  await list.getByRole('link', { name: 'the card’s life' }).first().click();
  await heading(tab, SERIAL);
});

test('an admin acknowledges and silences a finding, and a viewer sees that and has no buttons', async () => {
  const tab = await open(lab.adminToken, { expected: /status of 400/ });
  await tab.show('findings?severity=warning', 'Findings');
  const itemIn = ({ page }: Tab) => page.locator('.findings li', { hasText: '/scratch' });
  const finding = async () => (await api('FindingService/ListFindings', { kind: 'disk-full' })).findings[0];
  const dialog = tab.page.getByRole('dialog');

  await itemIn(tab).getByRole('button', { name: 'Acknowledge' }).click();
  await dialog.getByLabel('Note').fill('<b>on it</b>');
  await tab.page.keyboard.press('Enter');
  await expectText(itemIn(tab), /acknowledged by \w+: <b>on it<\/b>/);
  expect((await finding()).acknowledged.note).toBe('<b>on it</b>');

  await itemIn(tab).getByRole('button', { name: 'Silence' }).click();
  await dialog.getByLabel('Reason').fill(' ');
  await tab.page.keyboard.press('Enter');
  await expectText(dialog.getByRole('alert'), 'A silence needs a reason');
  await dialog.getByLabel('Reason').fill('new disks come');
  await dialog.getByLabel('Covers').selectOption({ label: 'Every disk-full in pool default' });
  await dialog.getByLabel('Lasts').selectOption({ label: '8 hours' });
  await dialog.getByRole('button', { name: 'Silence' }).click();
  await expectText(tab.panel('Silences'), 'new disks comeAug 3', '20:00kind disk-full, pool default');
  expect((await finding()).silenced).toMatchObject({ untilMs: at(600), match: { kind: 'disk-full' } });

  const viewer = await open(viewerKey);
  await viewer.show('findings?severity=warning', 'Findings');
  await expectText(itemIn(viewer), 'new disks come');
  expect(await viewer.page.getByRole('button', { name: /Acknowledge|Silence|Take back/i }).count()).toBe(0);

  await tab.panel('Silences').getByRole('button', { name: 'End silence' }).click();
  await dialog.getByRole('button', { name: 'End silence' }).click();
  await expectText(tab.panel('Silences'), 'No silence is in force');
  await itemIn(tab).getByRole('button', { name: 'Take back' }).click();
  await dialog.getByRole('button', { name: 'Take back' }).click();
  await eventually(async () => expect(await finding()).toMatchObject({ acknowledged: null, silenced: null }));
});

test('capacity has the hours of the API, for a past range too', async () => {
  const tab = await open();
  await tab.show(`usage?from=${at(0)}&to=${at(60)}`, 'Usage');
  await tab.page.getByRole('link', { name: 'Capacity' }).click();
  await tab.panel('Every device-hour').waitFor();
  const { rows, total } = await api('CapacityService/GetCapacity', { sinceMs: at(0), untilMs: at(60) });
  const parts = ({ deviceHours: all }) => [all.total, all.held, all.free, all.unavailable, all.unmeasured].map(hours);
  expect(rows.map(({ key }) => key)).toEqual(['X100', 'Y200']);
  expect((await tab.rows('Every device-hour')).map((row) => [row[0], ...row.slice(2, 7), numberIn(row[8])])).toEqual(
    rows.map((row) => [row.key, ...parts(row), row.peakDevicesHeld]),
  );
  expect(Object.values(await tab.stats('Totals'))).toEqual([...parts(total), '3']);
});

test('a statement has the lines of the API, leads to the jobs behind one, and downloads what the API exports', async () => {
  const tab = await open();
  await tab.show('statements', 'Statements');
  const { statement } = await api('StatementService/GetStatement', { month: '2026-08' });
  expect((await tab.stats('Draft statement for 2026-08'))['Total, EUR']).toBe('3,400.00');
  expect((await tab.rows('Charges')).map((row) => row.map(bare))).toEqual(
    statement.lines.map((line) => [line.account, line.resource, line.quantity, line.unit, line.unitPrice, line.amount]),
  );
  expect(await column(tab, 'Use with no price', 1)).toContain('Y200');
  for (const text of [...statement.notes, ...statement.obstacles])
    expect((await tab.page.locator('main').textContent()).toLowerCase()).toContain(text.toLowerCase());

  await tab.panel('Accounts').getByRole('link', { name: 'ada' }).click();
  await eventually(async () => expect(await column(tab, 'Charges', 0)).toEqual(['ada']));
  for (const format of ['CSV', 'HTML', 'FOCUS']) {
    const button = tab.page.getByRole('button', { name: `Download ${format}` });
    const [download] = await Promise.all([tab.page.waitForEvent('download'), button.click()]);
    const request = { month: '2026-08', account: 'ada', format: format.toLowerCase() };
    expect(download.suggestedFilename()).toMatch(/^poolstat-statement-2026-08-draft-.*ada.*\.(csv|html)$/);
    expect(readFileSync(await download.path(), 'utf8').replace('\ufeff', '')).toBe(
      (await api('StatementService/ExportStatement', request)).text,
    );
  }

  await tab.panel('Charges').getByRole('link', { name: 'X100' }).click();
  await heading(tab, 'ada, X100');
  const { jobs } = await api('StatementService/ListStatementJobs', { month: '2026-08', line: statement.lines[0].id });
  expect(jobs.map(({ name, amount }) => `${name} ${amount}`)).toEqual(['train 1500.00', 'crashed 400.00']);
  expect((await tab.rows('Jobs behind this line')).map((row) => [row[0], ...row.slice(-2).map(bare)])).toEqual(
    jobs.map(({ name, quantity, amount }) => [name, quantity, amount]),
  );
  await tab.page.getByRole('link', { name: 'crashed' }).click();
  await heading(tab, 'crashed');
  expect(tab.page.url()).toContain(`owner=ada&at=${jobs[1].atMs}`);
});

test('a job has its outcome, its cost, its real activity, its links and its hints', async () => {
  const tab = await open();
  await tab.show('jobs/crashed', 'crashed');
  await expectText(tab.panel('Account'), 'Outcomefailed, exit code 3');
  expect((await tab.stats('Account'))['Cost, EUR']).toBe('400.00');

  await tab.show('jobs/train', 'train');
  const { cost, activity, hints } = await api('JobService/GetJob', { id: 'train' });
  expect(bare((await tab.stats('Account'))['Cost, EUR'])).toBe(cost.amount);
  expect(numberIn((await tab.rows('Real activity'))[0][1])).toBe(activity.means.tensorActivityPercent);
  expect(await tab.rows('Links in trouble')).toEqual([
    ['gpu2', 'mlx5_0/1', 'degraded', 'infiniband', '30m, ongoing', '10%', '60%'],
  ]);
  expect(hints).toHaveLength(1);
  await expectText(tab.panel('Hints'), hints[0].message.slice(1));

  await tab.show('jobs/free-ride', 'free-ride');
  expect(await tab.stats('Account')).toMatchObject({ Cost: '-' });
});

test("a node has its ports, filesystems, labels and host faults, and a serial leads to the card's life", async () => {
  const tab = await open();
  await tab.show('nodes/gpu2', 'gpu2');
  expect((await tab.rows('Ports'))[0].slice(0, 7)).toEqual([
    ...['mlx5_0/1', 'degraded', 'infiniband', '100 of 400', '1 GiB/s', '1 GiB/s', '7'],
  ]);
  expect((await tab.rows('Filesystems')).map((row) => `${row[0]} ${row[2]}`)).toEqual(['/scratch 98%', '/ 25%']);
  await expectText(tab.panel('Host'), 'rack=r7');
  await expectText(tab.page.locator('.notices'), 'runs at 100 of 400 Gb/s');

  await tab.panel('Devices').getByRole('link', { name: SERIAL }).click();
  await tab.panel('Hosts and slots').waitFor();
  const { faultTotals, jobs } = await api('CardService/GetCard', { id: SERIAL });
  expect((await tab.rows('Hosts and slots')).map((row) => [row[0], row[4]])).toEqual([
    ['gpu1', 'replaced by 77'],
    ['gpu2', 'present'],
  ]);
  expect(faultTotals).toHaveLength(2);
  expect((await tab.rows('Faults by kind')).map((row) => row.slice(0, 4))).toEqual(
    faultTotals.map(({ kind, severity, events, occurrences }) => [kind, severity, `${events}`, `${occurrences}`]),
  );
  expect((await tab.rows('Jobs that met its faults')).map((row) => [row[0], row[5]])).toEqual(
    jobs.map(({ name, effect }) => [name, effect]),
  );
  expect(jobs.map(({ effect }) => effect)).toEqual(['running', 'broken']);

  await tab.show('cards', 'Cards');
  const { cards } = await api('CardService/RankCards');
  expect((await tab.rows('Had faults in this range')).map((row) => [row[0], ...row.slice(4, 6).map(numberIn)])).toEqual(
    cards.map(({ card, events, criticalEvents }) => [card.reference, events, criticalEvents]),
  );
});

test('the search box leads to a node, a card, a job and an owner', async () => {
  const tab = await open();
  const { keyboard } = tab.page;
  for (const [text, title] of [
    ['PU2', 'gpu2'],
    ['16501', SERIAL],
    ['crash', 'crashed'],
    ['grace', 'Jobs'],
  ]) {
    await keyboard.press('/');
    await keyboard.type(text);
    await keyboard.press('Enter');
    await heading(tab, title);
  }
  await eventually(async () => expect((await column(tab, 'Ran in this range', 2)).join()).toBe('grace,grace'));

  const box = tab.page.getByRole('combobox', { name: 'Find' });
  await box.fill('no-such-thing');
  await expectText(tab.page.locator('.matches'), 'Nothing matches');
  await box.fill('sweep-1');
  await expectText(tab.page.locator('.matches'), 'More jobs match than are shown');
  await tab.page.getByRole('listbox').getByRole('option').first().click();
  await heading(tab, 'sweep-1');
});

test('a search finds only what its caller may see', async () => {
  const found = async (role: object, ...texts: string[]) => {
    const { token } = await lab.newKey(role);
    const answers = await Promise.all(texts.map((text) => api('SearchService/FindMatches', { text }, token)));
    return answers.flatMap(({ matches }) => matches.map(({ kind, name }) => `${kind} ${name}`));
  };
  const texts = ['gpu2', SERIAL, 'ada', 'grace', 'train', 'noteb'];
  expect(await found({ roles: ['node-read'] }, ...texts)).toEqual(['node gpu2', `card ${SERIAL}`]);
  expect(await found({ roles: ['own-jobs'], owner: 'ada' }, ...texts)).toEqual(['owner ada', 'job train']);
  expect(await found({ roles: ['job-read'], namespaces: ['grace'] }, ...texts)).toEqual([
    'owner grace',
    'job notebook',
  ]);
  expect(await found({ roles: ['viewer'], pools: ['other'] }, ...texts)).toEqual([]);

  const { token } = await lab.newKey({ roles: ['node-read'] });
  expect((await api('EventService/ListEvents', { search: 'crashed' })).events).toHaveLength(1);
  expect((await api('EventService/ListEvents', { search: 'crashed' }, token)).events).toEqual([]);
});

test('jobs and events come a page at a time, and are filtered and ordered by the aggregator', async () => {
  const tab = await open();
  const { page } = tab;
  const shows = (panel: string, at: number, texts: unknown[]) =>
    eventually(async () => expect(await column(tab, panel, at)).toEqual(texts));
  const showMore = () => page.getByRole('button', { name: 'Show more' }).click();

  await tab.show('jobs?order=start&refresh=off', 'Jobs');
  const names = (await api('JobService/ListJobs')).jobs.map(({ name }) => name);
  expect(names).toHaveLength(SWEEPS + 4);
  await shows('Ran in this range', 0, names.slice(0, 50));
  const asked = tab.requests.length;
  for (const count of [100, 150]) {
    await showMore();
    await shows('Ran in this range', 0, names.slice(0, count));
  }
  expect(tab.requests.slice(asked).filter((path) => path.endsWith('ListJobs'))).toHaveLength(2);
  await expectText(tab.panel('Ran in this range'), '124 jobs');
  await page.getByLabel('Outcome').selectOption('failed');
  await shows('Ran in this range', 0, ['crashed']);
  await page.goBack();
  await page.getByRole('searchbox').fill('sweep-3');
  await shows('Ran in this range', 0, ['sweep-3']);

  await tab.show('events?category=fault', 'Events');
  const kinds = (await api('EventService/ListEvents', { category: 'fault' })).events.map(({ kind }) => kind);
  await shows('Faults and changes', 5, kinds.slice(0, 50));
  await showMore();
  await shows('Faults and changes', 5, kinds.slice(0, 100));
  await page.getByRole('searchbox').fill('BUS gpu1');
  await shows('Faults and changes', 5, ['xid-79']);
});

const DETAILS = [
  ['nodes/gpu2', 'gpu2'],
  ['jobs/train', 'train'],
  [`cards/${SERIAL}`, SERIAL],
  ['statements', 'Statements'],
  ['findings', 'Findings'],
];

test("on a phone, each row's main figure is on the screen, also when every node is silent", async () => {
  const tab = await open(lab.adminToken, { viewport: { width: 360, height: 740 } });
  const isWhole = (cell: Element) => cell.getBoundingClientRect().right <= innerWidth;
  for (const view of DETAILS) {
    await walk(tab, [view]);
    for (const table of await tab.page.locator('table').all())
      expect([view, await table.locator('td.main').first().evaluate(isWhole)]).toEqual([view, true]);
  }
  lab.nowMs = at(180);
  await tab.page.reload();
  await walk(tab, DETAILS);
  await expectText(tab.panel('Needs attention now'), 'not confirmed now');
  await tab.show(`cards/${SERIAL}`, SERIAL);
  await expectText(tab.page.locator('.page-head'), 'unreadable');
  await tab.show('nodes/gpu2', 'gpu2');
  expect(await tab.page.locator('main').innerText()).not.toMatch(/\bGiB\/s|98%/);
});
