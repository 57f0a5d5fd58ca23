import { describe, expect, jest, test } from '@jest/globals';
import type { AggregatorSettings } from '../../aggregator/core/settings/index.js';
import { Shard } from '../../aggregator/store/key-layout.js';
import { DAY_MS, HOUR_MS } from '../../common/units.js';
import { EventServiceDefinition } from '../../proto/generated/poolstat/v1/events.js';
import { JobServiceDefinition } from '../../proto/generated/poolstat/v1/jobs.js';
import { at, type BillingLab, booksOf, type Job, linesOf, reportsOf, startBillingLab } from '../support/billing-lab.js';
import { refusal, startKeyedLab } from '../support/keyed-lab.js';
import { runProgram } from '../support/processes.js';
import { waitFor } from '../support/wait.js';

const HOST = { model: 'H100', cards: 1 };

/** Bills by owner, with an H100 at 2.00 an hour in September, 3.00 in October and 4.00 from November. */
async function startSite(time: string, settings: Partial<AggregatorSettings> = {}) {
  const lab = await startBillingLab(at(time), settings);
  await lab.books.settings({ currency: 'EUR', account: 'owner' });
  for (const [price, month] of [
    ['2', '09'],
    ['3', '10'],
    ['4', '11'],
  ])
    await lab.books.price('H100', price, `2026-${month}-01`);
  return lab;
}

let nodes = 0;

/** A new node reports that Ada held its card for an hour. */
function anHour(lab: BillingLab, from: string, job: Partial<Job> = {}, host = HOST) {
  const node = `node-${nodes++}`;
  return lab.send(
    node,
    reportsOf(host, at(from), at(from) + HOUR_MS, [{ id: node, owner: 'ada', cards: [1], ...job }]),
  );
}

/** Runs something once a close has read the books and the prices, and before it writes. */
function duringNextClose(lab: BillingLab, work: () => Promise<unknown>) {
  const { prices } = lab.store;
  const spy = jest.spyOn(prices, 'terms').mockImplementationOnce(async () => {
    spy.mockRestore();
    const terms = await prices.terms();
    await work();
    return terms;
  });
}

test("a line's job has the time that tells it from others with its id", async () => {
  const lab = await startSite('10-02T00:00', { lateHorizonMs: 40 * DAY_MS });
  for (const from of ['09-30T22:00', '08-31T23:00']) await anHour(lab, from, { id: 'again' });
  const { jobs } = await lab.books.jobs('2026-09', (await lab.books.get('2026-09')).lines[0].id);
  expect(jobs).toMatchObject([{ jobId: 'again', atMs: at('09-30T22:00') }]);
  const { job } = await lab.client.call(JobServiceDefinition, 'getJob', { id: 'again', atMs: jobs[0].atMs });
  expect(job.endMs).toBe(at('09-30T23:00'));
});

test('a price that has been ended gives way to the next, in a draft and in the corrections of a closed month', async () => {
  const lab = await startSite('11-20T00:00', { lateHorizonMs: 200 * DAY_MS });
  await lab.books.price('H100', '1', '2026-09-01', { pool: 'default' });
  await lab.books.price('H100', 'none', '2026-10-16', { pool: 'default' });
  for (const from of ['09-30T10:00', '10-15T10:00', '10-16T10:00']) await anHour(lab, from);
  expect(linesOf(await lab.books.get('2026-09'))).toEqual(['ada H100 1 x 1.00 = 1.00']);
  expect(linesOf(await lab.books.get('2026-10'))).toEqual(['ada H100 1 x 1.00 = 1.00', 'ada H100 1 x 3.00 = 3.00']);

  await lab.books.close('2026-10', true);
  await anHour(lab, '10-17T10:00');
  expect(linesOf(await lab.books.get('2026-11'))).toEqual(['ada H100 1 x 3.00 = 3.00 for 2026-10']);
});

describe('corrections', () => {
  test('each late hour is billed once, on the next open month, whatever the order of closing', async () => {
    const lab = await startSite('12-20T00:00', { lateHorizonMs: 200 * DAY_MS });
    const { get, close } = lab.books;
    await anHour(lab, '09-10T00:00');
    await close('2026-09', true);
    await anHour(lab, '09-11T00:00');
    await anHour(lab, '11-11T00:00');
    expect(linesOf(await get('2026-10'))).toEqual(['ada H100 1 x 2.00 = 2.00 for 2026-09']);
    expect(linesOf((await close('2026-11', true)).statement)).toEqual(['ada H100 1 x 4.00 = 4.00']);

    await anHour(lab, '11-12T00:00');
    expect(linesOf(await get('2026-12'))).toEqual(['ada H100 1 x 4.00 = 4.00 for 2026-11']);
    expect(linesOf((await close('2026-10', true)).statement)).toEqual(['ada H100 1 x 2.00 = 2.00 for 2026-09']);

    await anHour(lab, '09-11T00:00');
    await anHour(lab, '10-11T00:00');
    await lab.compacted();
    expect(linesOf((await close('2026-12', true)).statement)).toEqual([
      'ada H100 1 x 2.00 = 2.00 for 2026-09',
      'ada H100 1 x 3.00 = 3.00 for 2026-10',
      'ada H100 1 x 4.00 = 4.00 for 2026-11',
    ]);
    expect(linesOf(await get('2027-01'))).toEqual([]);
    expect((await lab.books.list()).map(({ month, total }) => `${month} ${total}`)).toEqual([
      '2027-01 undefined',
      '2026-12 9.00',
      '2026-11 4.00',
      '2026-10 2.00',
      '2026-09 2.00',
    ]);
  });

  test('days that expire give no credit and hide no late hour, and a month is let go in the end', async () => {
    const lab = await startSite('09-02T00:00', { retainLedgerMs: 35 * DAY_MS, retainLedgerFineMs: 7 * DAY_MS });
    await anHour(lab, '09-01T00:00');
    await lab.compacted();
    lab.nowMs = at('10-01T00:00');
    await lab.books.close('2026-09', true);
    await anHour(lab, '09-30T00:00');
    await lab.compacted();
    lab.nowMs = at('10-20T00:00');
    const daily = new Shard('default', 0).key('ledger-daily');
    await waitFor('the 1st to expire', async () => (await lab.redis().zcard(daily)) === 1);
    const { statement } = await lab.books.close('2026-10', true);
    expect(linesOf(statement)).toEqual(['ada H100 1 x 2.00 = 2.00 for 2026-09']);

    lab.nowMs = at('2027-03-10T00:00');
    await waitFor('all to expire', async () => (await lab.redis().zcard(daily)) === 0);
    await expect(lab.books.close('2026-11')).rejects.toMatchObject(refusal('precondition', /ledger has expired/));
    expect((await lab.books.close('2026-11', true)).statement.lines).toEqual([]);
    expect(await lab.redis().keys('*:statements:billed:*')).toEqual([]);
    expect((await lab.books.get('2026-09')).total).toBe('2.00');
  });

  test('hours are not billed again when a new billing label moves them to another row', async () => {
    const lab = await startSite('10-01T00:00');
    await anHour(lab, '09-30T22:00', { labels: { centre: 'c7' } });
    await lab.books.close('2026-09', true);
    await lab.books.settings({ addLabels: ['centre'], account: 'label:centre' });
    await lab.compacted();
    expect(linesOf(await lab.books.get('2026-10'))).toEqual([]);
    await anHour(lab, '09-30T22:00', { labels: { centre: 'c7' } });
    expect(linesOf(await lab.books.get('2026-10'))).toEqual(['c7 H100 1 x 2.00 = 2.00 for 2026-09']);
  });

  test("a late node's free card is spread as its month's was", async () => {
    const lab = await startSite('10-01T00:00');
    await lab.books.settings({ unheld: 'spread' });
    await anHour(lab, '09-30T22:00', { owner: 'bo' });
    await anHour(lab, '09-30T22:00', { owner: 'cy' });
    await lab.books.close('2026-09', true);
    await anHour(lab, '09-30T23:00', {}, { ...HOST, cards: 2 });
    expect(linesOf(await lab.books.get('2026-10')).filter((line) => line.includes('unheld'))).toEqual([
      'ada unheld capacity = 0.67 for 2026-09',
      'bo unheld capacity = 0.67 for 2026-09',
      'cy unheld capacity = 0.66 for 2026-09',
    ]);
  });
});

describe('closing', () => {
  test('it names what stands in the way, and force overrides only what can be lived with', async () => {
    const lab = await startBillingLab(at('10-01T00:00'));
    const { close, get, price } = lab.books;
    const refuses = (month: string, force: boolean, why: RegExp) =>
      expect(close(month, force)).rejects.toMatchObject(refusal('precondition', why));
    await anHour(lab, '09-30T00:00', { cores: [2, 1] });
    await refuses('2026-09', true, /no currency/);
    await lab.books.settings({ currency: 'JPY' });
    await refuses('2026-11', true, /has not begun/);
    await refuses('2026-10', false, /the month is not over/);
    await refuses('2025-09', false, /no lines/);
    await expect(close('2026-9')).rejects.toMatchObject(refusal('invalid', /YYYY-MM/));

    lab.nowMs = at('10-05T00:00');
    await refuses('2026-09', false, /closed: there is no price for 1 device-hours of "H100"\. /);
    expect(await get('2026-09')).toMatchObject({
      ...{ total: '0', lines: [], hours: { unpricedDeviceHours: '1' } },
      unpriced: [{ resource: 'H100', quantity: '1', amount: undefined }],
    });
    await price('H100', '300.5', '2026-09-01');
    await price('cpu', '5', '2026-09-01', { queue: 'other' });
    await refuses('2026-09', false, /no price for 2 core-hours/);
    await price('cpu', '0', '2026-09-01');
    expect((await close('2026-09')).statement).toMatchObject({ total: '301', obstacles: [] });

    lab.nowMs = at('12-10T00:00');
    await refuses('2026-11', false, /2026-10 is still open, and should be closed first; it has no lines/);
    await lab.books.adjust('2026-07', 'ada', '1');
    await refuses('2026-10', false, /2026-07 is still open/);
    expect([(await get('last month')).month, (await get('This month')).month]).toEqual(['2026-11', '2026-12']);
  });

  test('two admins on two aggregators get one statement and one event', async () => {
    const lab = await startSite('10-01T00:00');
    const other = await startBillingLab(at('10-01T00:01'), { redisUrl: lab.redisUrl });
    await anHour(lab, '09-30T00:00');
    let first;
    duringNextClose(lab, async () => (first = await other.books.close('2026-09', true)));
    expect(await lab.books.close('2026-09', true)).toEqual({ ...first, alreadyClosed: true });
    expect(first).toMatchObject({ alreadyClosed: false, statement: { closing: { closedMs: other.nowMs } } });
    const { events } = await other.client.call(EventServiceDefinition, 'listEvents', {});
    expect(events.filter(({ kind }) => kind === 'statement-closed')).toHaveLength(1);
  });

  test('a price or an adjustment that comes during a close is on the statement', async () => {
    const lab = await startSite('11-01T00:00', { lateHorizonMs: 40 * DAY_MS });
    const { books } = await startBillingLab(lab.nowMs, { redisUrl: lab.redisUrl, lateHorizonMs: 40 * DAY_MS });
    await anHour(lab, '09-30T00:00');
    duringNextClose(lab, () => books.price('H100', '2.25', '2026-09-01'));
    expect((await lab.books.close('2026-09', true)).statement.total).toBe('2.25');
    duringNextClose(lab, () => books.adjust('2026-10', 'ada', '7'));
    expect(linesOf((await lab.books.close('2026-10', true)).statement)).toEqual(['ada charge = 7.00']);
    expect((await lab.books.get('2026-11')).lines).toEqual([]);
  });
});

test('an adjustment counts once however often it is sent, and follows a closed month to the next', async () => {
  const lab = await startSite('10-01T00:00');
  const { adjust, get, close } = lab.books;
  await anHour(lab, '09-30T00:00');
  const answers = await Promise.all(['-1.5', '-1.50', '-1.5'].map((amount) => adjust('2026-09', 'ada', amount)));
  expect(answers.filter(({ repeated }) => !repeated)).toHaveLength(1);
  expect((await close('2026-09', true)).statement.total).toBe('0.50');
  expect(await adjust('2026-09', 'ada', '-1.50')).toMatchObject({ repeated: true, statementMonth: '2026-09' });
  expect(await adjust('2026-09', 'ada', '-1.50', { id: 'again' })).toMatchObject({ statementMonth: '2026-10' });
  expect(linesOf(await get('2026-10'))).toEqual(['ada credit = -1.50 for 2026-09']);

  for (const [request, code, why] of [
    [{ id: 'again', amount: '3' }, 'conflict', /different adjustment/],
    [{ amount: '0.005' }, 'invalid', /at most 2 decimals/],
    [{ amount: '1,000' }, 'invalid', /decimal number/],
    [{ amount: '0' }, 'invalid', /change nothing/],
    [{ reason: ' ' }, 'invalid', /needs a reason/],
    [{ author: '' }, 'invalid', /needs an author/],
    [{ month: '2062-10' }, 'invalid', /too far ahead/],
    [{ pool: 'nowhere' }, 'not-found', /no pool/],
  ] as const)
    await expect(adjust('2026-10', 'ada', '1', request)).rejects.toMatchObject(refusal(code, why));
  expect((await adjust('2026-09', 'adda', '1')).notes).toEqual([
    expect.stringContaining('did you mean "ada"'),
    expect.stringContaining('statement withdraw'),
  ]);

  const { withdraw } = lab.books;
  const { lines } = await get('2026-10');
  expect(await withdraw(lines.find(({ account }) => account === 'adda').id)).toMatchObject({
    adjustment: { account: 'adda' },
    statementMonth: '2026-10',
  });
  await withdraw('again');
  expect((await get('2026-10')).lines).toEqual([]);
  await expect(withdraw('again')).rejects.toMatchObject(refusal('not-found', /no draft has/));
  await expect(withdraw(answers[0].adjustment.id)).rejects.toMatchObject(refusal('precondition', /closed statement/));
  expect(await adjust('2026-09', 'ada', '3', { id: 'again' })).toMatchObject({ repeated: false });
});

test('a key gets only its own part of each line, total and file, in a draft and once closed', async () => {
  const lab = await startKeyedLab({ poolShards: 1 });
  const admin = booksOf(lab.admin);
  const month = new Date(lab.nowMs + 40 * DAY_MS).toISOString().slice(0, 7);
  const fromMs = Date.parse(`${month}-02`);
  lab.nowMs = fromMs + HOUR_MS;
  await admin.settings({ currency: 'EUR', account: 'owner' });
  await admin.price('H100', '100', `${month}-01`);
  const run = (pool: string, cards: number, jobs: Job[]) =>
    lab.send(pool, reportsOf({ ...HOST, cards }, fromMs, lab.nowMs, jobs), {
      pool,
      connection: { keyFile: lab.adminKeyFile },
    });
  await run('open', 2, [
    { id: 'mine', owner: 'ada', namespace: 'blue', cards: [0.25] },
    { id: 'hidden-job', owner: 'ada', namespace: 'red', cards: [0.75] },
  ]);
  await run('hidden-pool', 4, [{ id: 'hidden-too', owner: 'hidden-owner', namespace: 'blue', cards: [1, 1] }]);
  await admin.adjust(month, 'ada', '-3', { reason: 'hidden-reason' });
  await admin.adjust(month, 'ada', '-1', { pool: 'open' });
  const keyOf = async (request: object) =>
    booksOf((await lab.newKey({ name: 'k', pools: ['open'], ...request })).client);
  const [ofPool, ofBlue] = [
    await keyOf({ roles: ['admin'] }),
    await keyOf({ roles: ['job-read', 'own-jobs'], owner: 'ada', namespaces: ['blue'] }),
  ];
  await expect(ofPool.close(month, true)).rejects.toMatchObject({ code: 'denied' });
  await expect(ofPool.withdraw('any')).rejects.toMatchObject({ code: 'denied' });
  await expect(ofPool.adjust(month, 'ada', '-5')).rejects.toMatchObject({ code: 'denied' });

  for (const state of ['draft', 'closed']) {
    const whole = state === 'draft' ? await admin.get(month) : (await admin.close(month, true)).statement;
    expect(whole).toMatchObject({ total: '296.00', unheld: { cost: '300.00' } });
    const [poolPart, bluePart] = [await ofPool.get(month), await ofBlue.get(month)];
    expect(linesOf(poolPart)).toEqual(['ada H100 1 x 100.00 = 100.00', 'ada credit = -1.00']);
    expect(poolPart).toMatchObject({ state, total: '99.00', part: 'pool open', unheld: { cost: '100.00' } });
    expect(linesOf(bluePart)).toEqual(['ada H100 0.25 x 100.00 = 25.00']);
    expect(bluePart).toMatchObject({ total: '25.00', unheld: undefined, hours: { unmeasuredDeviceHours: undefined } });
    const { jobs } = await ofBlue.jobs(month, bluePart.lines[0].id);
    expect(jobs).toMatchObject([{ jobId: 'mine', amount: '25.00' }]);

    const files = await Promise.all(['csv', 'html', 'focus'].map((format) => ofBlue.file(month, format)));
    expect(JSON.stringify([poolPart, bluePart, files, await ofBlue.list()])).not.toMatch(/hidden|296\.|300\./);
    const others = [ofBlue.jobs(month, whole.lines.at(-1).id), ofBlue.get(month, { account: 'hidden-owner' })];
    for (const answer of await Promise.allSettled([...others, ofBlue.get(month, { pool: 'hidden-pool' })]))
      expect(answer).toMatchObject({ reason: { code: 'not-found' } });
  }
  expect((await ofBlue.list()).find((one) => one.month === month)).toMatchObject({ total: '25.00' });
});

test('a month-end goes through the command', async () => {
  const lab = await startSite('10-01T00:00');
  const statement = (...words: string[]) => runProgram('cli', ['statement', ...words, '--address', lab.grpc]);
  await anHour(lab, '09-30T00:00', { id: 'train' });
  const credit = ['--account', 'ada', '--credit', '2.75', '--reason', 'a lost run', '--author', 'Finance'];
  expect((await statement('adjust', '2026-09', ...credit)).stdout).toMatch(/ada +-2\.75 +Finance +a lost run/);
  expect(await statement('close', '2026-09')).toMatchObject({ code: 1, stderr: expect.stringContaining('--force') });
  for (const [words, why] of [
    [['close', '2026-09', '--force', '--pool', 'default'], 'closed as a whole'],
    [['adjust', '2026-09', ...credit, '--charge', '1'], 'either --credit or --charge'],
  ] as const)
    expect(await statement(...words)).toMatchObject({ code: 2, stderr: expect.stringContaining(why) });
  const closed = await statement('close', '2026-09', '--force');
  expect(closed.stdout).toMatch(/^Statement PS-2026-09\n[^]*credit .* a lost run \(Finance\)[^]*\(total\) +-0\.75\n/);
  expect((await statement('list', '--format', 'csv')).stdout).toContain('\n2026-09,closed,PS-2026-09,-0.75,EUR,');
  const charged = await statement('adjust', '2026-09', '--account', 'ada', '--charge', '4', '--reason', 'a cable');
  expect(charged.stdout).toMatch(/2026-09 +2026-10 +ada +4\.00 /);
  const withdrawn = await statement('withdraw', /\n(\w+)/.exec(charged.stdout)[1]);
  expect(withdrawn.stdout).toMatch(/a cable\n[^]*withdrawn/);
  const [line] = /\w{10}(?= +ada +H100)/.exec(closed.stdout);
  expect((await statement('jobs', '2026-09', line)).stdout).toMatch(/\ntrain +train +ada +default +research +1 +2\.00/);
});
