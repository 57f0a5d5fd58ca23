import { once } from 'node:events';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterEach, beforeAll, expect, test } from '@jest/globals';
import type { Page } from 'playwright-core';
import { asGroupRole } from '../../aggregator/core/settings/sign-in.js';
import { GIB, HOUR_MS, MINUTE_MS } from '../../common/units.js';
import { KeyServiceDefinition as Keys } from '../../proto/generated/poolstat/v1/keys.js';
import { onCleanup } from '../support/cleanup.js';
import { type KeyedLab, startKeyedLab } from '../support/keyed-lab.js';
import { report } from '../support/lab.js';
import { startProvider } from '../support/oidc-provider.js';
import { runProgram } from '../support/processes.js';
import { expectText, openTab, type Tab } from './tab.js';

// Two aggregators that share only Redis, behind a proxy with a path prefix. One begins each sign-in, the other
// finishes it, and they take turns at all else.
const PREFIX = '/gpu';
const PEOPLE = {
  1: { preferred_username: 'Ada', uid: 'ada', groups: ['choir', 'lab'] },
  2: { preferred_username: 'Bob', uid: 'bob', groups: ['lab', 'leads'] },
  3: { preferred_username: 'Olu', uid: 'olu', groups: ['lab', 'ops'] },
  4: { preferred_username: '<i>Guest</i>', uid: 'ada', groups: ['choir'] },
};
const [ADA, BOB, OPERATOR, GUEST] = Object.keys(PEOPLE);

let labs: KeyedLab[];
let provider: Awaited<ReturnType<typeof startProvider>>;
let settings: object;
let url: string;
const proxy = { isDown: false, holdsCallback: false, turn: 0 };

beforeAll(async () => {
  const server = createServer(({ url: full, method, headers }, response) => {
    const path = full.slice(PREFIX.length);
    if (proxy.isDown && path.startsWith('/api/')) return response.writeHead(502).end();
    const isCallback = path.startsWith('/api/v1/callback');
    if (isCallback && proxy.holdsCallback)
      return response.writeHead(200, { 'content-type': 'text/html' }).end('<link rel=icon href=data:,>held');
    const lab = labs[path.startsWith('/api/v1/sign-in') ? 0 : isCallback ? 1 : proxy.turn++ % 2];
    const onward = request(lab.url + path, { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    response.req.pipe(onward.on('error', () => response.destroy()));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onCleanup(() => server.close().closeAllConnections());
  url = `http://127.0.0.1:${(server.address() as AddressInfo).port}${PREFIX}/`;

  provider = await startProvider(`${url}api/v1/callback`, PEOPLE);
  const oidcRole = ['own-jobs=lab', 'job-read:red=leads', 'viewer=ops'].map(asGroupRole);
  const first = await startKeyedLab(
    (settings = { ...provider.settings, oidcRole, oidcOwnerClaim: 'uid', dashboardUrl: url }),
  );
  settings = { ...settings, redisUrl: first.redisUrl };
  labs = [first, await startKeyedLab(settings)];

  const allocations = ['ada red', 'ada blue', 'bob blue', 'eve red'].map((text) => {
    const [owner, namespace] = text.split(' ');
    const id = `${owner}-${namespace}`;
    return { id, jobId: id, name: id, runtime: 'nomad', owner, namespace };
  });
  const sample = { allocations: allocations.map(({ id }) => ({ id, usage: { cpuCores: 1, memoryUsageBytes: GIB } })) };
  const reports = [3, 2, 1].map((ago) =>
    report(first.nowMs - ago * MINUTE_MS, first.nowMs - (ago - 1) * MINUTE_MS, { facts: { allocations }, sample }),
  );
  await first.send('gpu-1', reports, { intervalMs: MINUTE_MS, connection: { keyFile: first.adminKeyFile } });
});

afterEach(() => {
  Object.assign(proxy, { isDown: false, holdsCallback: false });
  Object.assign(provider, { isDown: false, publishesAnotherKey: false, issuesExpiredTokens: false });
});

const newTab = () => openTab(url, { expected: /^a request for http:\/\/localhost:|status of (401|404|502)/ });
const providerButton = (page: Page) => page.getByRole('button', { name: /^Sign in with localhost/ });
const heading = (page: Page, name: string) => page.getByRole('heading', { level: 1, name, exact: true }).waitFor();
const signedIn = (page: Page) =>
  page
    .getByRole('link', { name: 'ada-red' })
    .or(page.getByRole('link', { name: 'bob-blue' }))
    .first()
    .waitFor();
const sessionCount = async () => (await labs[0].store.sessions.all()).size;
/** The page's own refresh may have come first, ended the session and taken the button away. */
const refresh = (page: Page) =>
  page
    .getByRole('button', { name: 'Refresh now' })
    .evaluateAll((buttons) => buttons.forEach((button) => (button as HTMLElement).click()));

async function logIn(login: string, view = '') {
  const tab = await newTab();
  await tab.page.goto(url + view);
  await providerButton(tab.page).click();
  await tab.page.getByLabel('Login').fill(login);
  await tab.page.keyboard.press('Enter');
  await tab.page.waitForURL((address) => address.href.startsWith(url));
  return tab;
}

async function useKey(page: Page, key: string) {
  await page.getByLabel('Key').fill(key);
  await page.keyboard.press('Enter');
  await page.getByRole('navigation').waitFor();
}

async function jobsShown({ page, rows }: Tab, oneOfThem: string) {
  await page.getByRole('link', { name: oneOfThem }).waitFor();
  return (await rows('Ran in this range')).map(([name]) => name).sort();
}

async function expectRefused({ page }: Tab, reason: string, sessionsBefore: number) {
  await expectText(page.getByRole('alert'), reason);
  expect((await page.context().cookies()).map(({ name }) => name)).not.toContain('poolstat-session');
  expect(await sessionCount()).toBe(sessionsBefore);
}

/** Logs in at the provider, and stops the browser on its way back. */
async function heldAtCallback() {
  proxy.holdsCallback = true;
  const tab = await logIn(ADA);
  proxy.holdsCallback = false;
  return { tab, callback: new URL(tab.page.url()) };
}

test('a researcher lands on their own jobs, sees no others, and holds no token', async () => {
  const tab = await logIn(ADA);
  const { page } = tab;
  await heading(page, 'My jobs');
  expect(await jobsShown(tab, 'ada-red')).toEqual(['ada-blue', 'ada-red']);
  expect(await page.context().cookies(`${url}api/v1/session`)).toMatchObject([
    { name: 'poolstat-session', httpOnly: true, sameSite: 'Strict', path: `${PREFIX}/api/v1` },
  ]);
  await tab.show('jobs/ada-red', 'ada-red');
  await page.goto(`${url}#/jobs/eve-red`);
  await expectText(page.locator('main'), 'no job "eve-red"');
  await tab.show('usage', 'Usage');
  expect(await page.locator('main').innerText()).toMatch(/\bada\b/);
  expect(await page.locator('main').innerText()).not.toMatch(/\b(bob|eve)\b/);
  await page.goto(`${url}#/nodes`);
  await expectText(page.locator('main'), 'Your role does not open this page');
});

test('a lead can turn from their own jobs to their namespace’s, and an operator lands on the pool', async () => {
  const lead = await logIn(BOB);
  expect(await jobsShown(lead, 'bob-blue')).toEqual(['bob-blue']);
  await lead.page.getByRole('button', { name: 'Everyone’s' }).click();
  expect(await jobsShown(lead, 'eve-red')).toEqual(['ada-red', 'bob-blue', 'eve-red']);
  await heading((await logIn(OPERATOR)).page, 'Pool default');
});

test('a link survives signing in, and cannot lead elsewhere', async () => {
  const { page } = await logIn(OPERATOR, '#/nodes/gpu-1?range=6h');
  await heading(page, 'gpu-1');
  expect(page.url()).toBe(`${url}#/nodes/gpu-1?range=6h`);
  await page.goto(`${url}api/v1/sign-in?view=../../elsewhere`);
  expect(page.url()).toBe(url);
});

test.each([
  ['has no mapped role', GUEST, '"<i>Guest</i>" has no role in Poolstat'],
  ['is turned away by the provider', 'nobody', 'the provider refused it'],
])('someone who %s gets nothing, and is told why', async (_case, login, reason) => {
  const before = await sessionCount();
  await expectRefused(await logIn(login), reason, before);
});

test('a wrong state is refused, and so is the right one in another browser', async () => {
  const before = await sessionCount();
  const { tab, callback } = await heldAtCallback();
  const stranger = await newTab();
  await stranger.page.goto(callback.href);
  await expectRefused(stranger, 'not begun in this browser', before);
  callback.searchParams.set('state', `${callback.searchParams.get('state')}x`);
  await tab.page.goto(callback.href);
  await expectRefused(tab, 'not begun in this browser', before);
});

test('a code works once, even beside a copy of the cookie that began its sign-in', async () => {
  const { tab, callback } = await heldAtCallback();
  const copy = await newTab();
  await copy.page.context().addCookies(await tab.page.context().cookies());
  await tab.page.goto(callback.href);
  await signedIn(tab.page);
  const before = await sessionCount();
  await copy.page.goto(callback.href);
  await expectRefused(copy, 'already used', before);
});

test('a code does not work in another sign-in', async () => {
  const before = await sessionCount();
  const [{ callback: stolen }, { tab, callback }] = [await heldAtCallback(), await heldAtCallback()];
  callback.searchParams.set('code', stolen.searchParams.get('code'));
  await tab.page.goto(callback.href);
  await expectRefused(tab, 'Signing in failed', before);
});

test('an expired token is refused', async () => {
  const before = await sessionCount();
  provider.issuesExpiredTokens = true;
  await expectRefused(await logIn(ADA), 'token has expired', before);
});

test('a new aggregator starts while the provider is down, says so, and then refuses a token with a wrong signature', async () => {
  const [before, usual] = [await sessionCount(), labs];
  provider.isDown = true;
  const fresh = await startKeyedLab(settings);
  labs = [fresh, fresh];
  try {
    const tab = await newTab();
    await tab.page.goto(url);
    await providerButton(tab.page).click();
    await expectRefused(tab, 'Cannot use the provider', before);
    Object.assign(provider, { isDown: false, publishesAnotherKey: true });
    await expectRefused(await logIn(ADA), 'signature', before);
  } finally {
    labs = usual;
    await fresh.aggregator.stop();
  }
});

test('an admin ends a person’s sessions, and the page says so', async () => {
  const { page } = await logIn(BOB);
  await signedIn(page);
  const [{ grpc, adminKeyFile }] = labs;
  const sessions = async (...words: string[]) =>
    (await runProgram('cli', ['--address', grpc, '--key-file', adminKeyFile, 'sessions', ...words])).stdout;
  expect(await sessions()).toMatch(/Bob .* own-jobs,job-read +bob/);
  expect(await sessions('end', 'Bob')).toContain('Bob');
  await refresh(page);
  await expectText(page.getByRole('alert'), 'An admin ended your session');
  expect(await sessions()).not.toContain('Bob');
});

test('signing out during an outage hides the figures at once, and ends the session when the aggregator is back', async () => {
  const { page } = await logIn(ADA);
  await signedIn(page);
  const before = await sessionCount();
  proxy.isDown = true;
  await page.getByRole('button', { name: 'Sign out' }).click();
  await expectText(page.getByRole('alert'), 'has not yet ended your session');
  expect(await page.locator('body').innerText()).not.toContain('ada-red');
  // Whoever opens the dashboard next must not find it signed in.
  await page.goto('about:blank');
  proxy.isDown = false;
  await page.goto(url);
  await providerButton(page).waitFor();
  expect(await sessionCount()).toBe(before - 1);
});

test('a second tab follows the first to another role, and a revoked key gives its reason', async () => {
  const [viewer, reader] = [
    await labs[0].newKey({ roles: ['viewer'] }),
    await labs[0].newKey({ roles: ['node-read'] }),
  ];
  const { page, openBeside } = await newTab();
  await page.goto(url);
  await useKey(page, viewer.token);
  const second = await openBeside();
  await second.goto(`${url}#/jobs?refresh=off`);
  await second.getByRole('link', { name: 'eve-red' }).waitFor();

  await page.getByRole('button', { name: 'Sign out' }).click();
  await second.getByLabel('Key').waitFor();
  await useKey(page, reader.token);
  await expectText(second.locator('main'), 'Your role does not open this page');

  await labs[0].admin.call(Keys, 'revokeKey', { id: reader.id });
  await refresh(second);
  for (const one of [page, second])
    await expectText(one.getByRole('alert'), `Key ${reader.id} was revoked (by an admin)`);
});

test('a session expires', async () => {
  const { page } = await logIn(ADA);
  await signedIn(page);
  for (const lab of labs) lab.nowMs += 12 * HOUR_MS + MINUTE_MS;
  await refresh(page);
  await expectText(page.getByRole('alert'), 'Your session has expired');
});
