// Local stand-ins for the hosted services, written from their published contracts, and a real SMTP server.
import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import PostalMime, { type Email } from 'postal-mime';
import { SMTPServer } from 'smtp-server';
import { onCleanup } from './cleanup.js';
import { serveHttp } from './http-server.js';
import { fileOf } from './keyed-lab.js';

/** It is in every URL and secret, so that a test can look for a leak. */
export const HUSH = 'hush';
const SECRET = `SEC-${HUSH}-signing`;
const ROUTING_KEY = `${HUSH}0123456789abcdef0123456789ab`;

type Answer = [status: number, body: string, headers?: Record<string, string>];
const coded = (field: string, code: number): Answer => [200, JSON.stringify({ [field]: code, msg: 'as documented' })];
const hmac = (key: string, message: string) => createHmac('sha256', key).update(message).digest('base64');
const isFresh = (timeMs: number, nowMs: number) => Math.abs(timeMs - nowMs) <= 3_600_000;

interface Contract {
  path: string;
  /** Further keys of a receiver's entry, each with the text of its file. */
  files?: Record<string, string>;
  /** So many requests in so long. */
  limit?: [requests: number, withinMs: number];
  ok: Answer;
  throttled: Answer;
  /** It blames the message. */
  refusal: Answer;
  check(body, url: URL, nowMs: number, bytes: number): Answer | undefined;
  /** What a person would read. */
  textOf(body): string;
}

export const CONTRACTS = {
  slack: {
    path: `/services/T0/B0/${HUSH}-slack`,
    limit: [1, 1000],
    ok: [200, 'ok'],
    throttled: [429, 'rate_limited', { 'retry-after': '1' }],
    refusal: [400, 'invalid_payload'],
    check: ({ text, blocks }) =>
      text && blocks.every((block) => block.text.text && block.text.text.length <= 3000)
        ? undefined
        : [400, 'invalid_payload'],
    textOf: ({ blocks }) => blocks.map((block) => block.text.text).join('\n'),
  },
  feishu: {
    path: `/open-apis/bot/v2/hook/${HUSH}-feishu`,
    files: { 'secret-file': SECRET },
    limit: [5, 1000],
    ok: coded('code', 0),
    throttled: coded('code', 11232),
    refusal: coded('code', 9499),
    check({ timestamp, sign, msg_type, content }, _url, nowMs, bytes) {
      if (msg_type !== 'text' || typeof timestamp !== 'string' || bytes > 20_000) return coded('code', 9499);
      if (sign !== hmac(`${timestamp}\n${SECRET}`, '') || !isFresh(Number(timestamp) * 1000, nowMs))
        return coded('code', 19021);
      return content.text.includes('Poolstat') ? undefined : coded('code', 19024);
    },
    textOf: ({ content }) => content.text,
  },
  dingtalk: {
    path: `/robot/send?access_token=${HUSH}-dingtalk`,
    files: { 'secret-file': SECRET },
    limit: [1, 3000],
    ok: coded('errcode', 0),
    throttled: coded('errcode', 410100),
    refusal: coded('errcode', 430102),
    check({ msgtype, text }, { searchParams }, nowMs, bytes) {
      const timestamp = searchParams.get('timestamp');
      if (searchParams.get('access_token') !== `${HUSH}-dingtalk`) return coded('errcode', 400101);
      if (msgtype !== 'text' || bytes > 20_000) return coded('errcode', 460101);
      const isSigned =
        searchParams.get('sign') === hmac(SECRET, `${timestamp}\n${SECRET}`) && isFresh(Number(timestamp), nowMs);
      return isSigned && text.content.includes('Poolstat') ? undefined : coded('errcode', 310000);
    },
    textOf: ({ text }) => text.content,
  },
  wecom: {
    path: `/cgi-bin/webhook/send?key=${HUSH}-wecom`,
    limit: [1, 3000],
    ok: coded('errcode', 0),
    throttled: coded('errcode', 45009),
    refusal: coded('errcode', 40058),
    check({ msgtype, text }, { searchParams }) {
      if (searchParams.get('key') !== `${HUSH}-wecom`) return coded('errcode', 93000);
      return msgtype === 'text' && Buffer.byteLength(text.content) <= 2048 ? undefined : coded('errcode', 40058);
    },
    textOf: ({ text }) => text.content,
  },
  pagerduty: {
    path: '/v2/enqueue',
    files: { 'routing-key-file': ROUTING_KEY },
    limit: [2, 1000],
    ok: [202, '{"status":"success"}'],
    throttled: [429, ''],
    refusal: [400, '{"status":"invalid event"}'],
    check({ routing_key, event_action, dedup_key, payload }, { pathname }, _nowMs, bytes) {
      const isDescribed = payload?.summary?.length <= 1024 && payload.source;
      const isTrigger =
        event_action === 'trigger' && isDescribed && /^(critical|error|warning|info)$/.test(payload.severity);
      const isAlert = dedup_key?.length <= 255 && (isTrigger || /^(acknowledge|resolve)$/.test(event_action));
      const isValid = pathname === '/v2/change/enqueue' ? isDescribed : pathname === '/v2/enqueue' && isAlert;
      return isValid && routing_key === ROUTING_KEY && bytes <= 512_000
        ? undefined
        : [400, '{"status":"invalid event"}'];
    },
    textOf: ({ event_action = 'change', payload, links }) =>
      [event_action, payload?.summary, ...(payload?.custom_details.findings ?? []), links?.[0].href].join('\n').trim(),
  },
  alertmanager: {
    path: '/api/v2/alerts',
    ok: [200, ''],
    throttled: [503, ''],
    refusal: [400, ''],
    check: () => undefined,
    textOf: JSON.stringify,
  },
  webhook: {
    path: `/${HUSH}-hook`,
    ok: [204, ''],
    throttled: [429, ''],
    refusal: [422, ''],
    check: () => undefined,
    textOf: JSON.stringify,
  },
} satisfies Record<string, Contract>;

export type StandInKind = keyof typeof CONTRACTS;

/** `entry` is for the settings. `override` answers in the contract's place for as long as it gives an answer. */
export async function startStandIn(kind: StandInKind, now: () => number = Date.now) {
  const contract: Contract = CONTRACTS[kind];
  const arrivalsMs: number[] = [];
  const standIn = {
    tries: 0,
    /** The bodies that it accepted. */
    taken: [],
    /** Its answers to requests that broke the contract. */
    breaches: [] as string[],
    override: (() => undefined) as (body, url: string) => Answer | 'hang' | undefined,
    texts: (): string[] => standIn.taken.map((body) => contract.textOf(body)),
  };
  const server = await serveHttp(async (request, response) => {
    const raw = await text(request);
    const body = JSON.parse(raw);
    standIn.tries++;
    const [requests, withinMs] = contract.limit ?? [Infinity, 0];
    arrivalsMs.push(performance.now());
    const isTooSoon = arrivalsMs.filter((timeMs) => arrivalsMs.at(-1) - timeMs < withinMs).length > requests;
    const breach = isTooSoon
      ? contract.throttled
      : contract.check(body, new URL(request.url, server.url), now(), Buffer.byteLength(raw));
    if (breach) standIn.breaches.push(breach.join(' '));
    const answer = breach ?? standIn.override(body, request.url) ?? contract.ok;
    if (answer === 'hang') return;
    if (answer === contract.ok) standIn.taken.push(body);
    response.writeHead(answer[0], answer[2]).end(answer[1]);
  });
  const files = Object.entries({ 'url-file': server.url + contract.path, ...contract.files });
  const entry = { kind, ...Object.fromEntries(files.map(([key, content]) => [key, fileOf(`${content}\n`)])) };
  return Object.assign(standIn, { entry, url: server.url });
}

/** It refuses recipients whose address begins with "gone". */
export async function startSmtp(options = {}) {
  const mails: (Email & { recipients: string[]; isSecure: boolean; user: string })[] = [];
  const server = new SMTPServer({
    authOptional: true,
    disableReverseLookup: true,
    closeTimeout: 100,
    disabledCommands: 'cert' in options ? [] : ['STARTTLS'],
    onRcptTo: ({ address }, _session, done) =>
      done(address.startsWith('gone') ? Object.assign(new Error('no such user'), { responseCode: 550 }) : undefined),
    async onData(stream, { envelope, secure, user }, done) {
      const recipients = envelope.rcptTo.map(({ address }) => address);
      mails.push({ ...(await PostalMime.parse(await text(stream))), recipients, isSecure: secure, user });
      done();
    },
    ...options,
  });
  server.on('error', () => undefined);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onCleanup(() => new Promise((resolve) => server.close(resolve)));
  const url = `${'secure' in options ? 'smtps' : 'smtp'}://127.0.0.1:${(server.server.address() as AddressInfo).port}`;
  const entry = { kind: 'email', url, from: 'Poolstat <poolstat@example.com>', to: ['ops@example.com'] };
  return { mails, entry, texts: () => mails.map((mail) => mail.text) };
}
