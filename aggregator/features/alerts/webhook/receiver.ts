import { request as requestHttp } from 'node:http';
import { request as requestHttps } from 'node:https';
import { errnoOf, invalid, messageOf } from '../../../../common/errors.js';
import { VERSION } from '../../../../common/package-info.js';
import { readTextFile } from '../../../../common/text-file.js';
import { formatDuration, SECOND_MS } from '../../../../common/units.js';
import { hasWebhook, type WebhookSettings, parseWebhookUrl } from '../../../core/settings/webhook.js';
import { headersOf, type Message } from './message.js';

const SHORTEST_SECRET_BYTES = 16;

interface Receiver {
  url: URL;
  token: string | undefined;
  secret: Buffer | undefined;
  ca: string | undefined;
}

/** Why a try failed. `reason` is fit for a log: it holds no part of the URL, and nothing that the receiver wrote. */
export interface Failure {
  reason: string;
  status?: number;
  retryAfterMs?: number;
}

function fromFile<T>(path: string | undefined, what: string, parse: (text: string) => T): T | undefined {
  if (path === undefined) return undefined;
  const text = readTextFile(path, `webhook ${what} file`).trim();
  try {
    return parse(text);
  } catch (error) {
    throw invalid(`cannot use the webhook ${what} file ${path}: ${messageOf(error)}`);
  }
}

function parseToken(text: string): string {
  const token = text.replace(/^Bearer +/i, '');
  if (!/^[!-~]+$/.test(token)) throw invalid('it must hold one word of ASCII characters, and nothing else');
  return token;
}

/** Standard Webhooks writes a secret as whsec_ and base64. Any other text is the secret as it stands. */
function parseSecret(text: string): Buffer {
  if (!(text.startsWith('whsec_') ? /^whsec_[A-Za-z0-9+/]+=*$/ : /^.*$/).test(text))
    throw invalid('it must hold one line: whsec_ and base64, or any other text');
  const secret = text.startsWith('whsec_') ? Buffer.from(text.slice('whsec_'.length), 'base64') : Buffer.from(text);
  if (secret.length < SHORTEST_SECRET_BYTES) throw invalid(`a secret needs at least ${SHORTEST_SECRET_BYTES} bytes`);
  return secret;
}

function parseCa(text: string): string {
  if (!text.includes('-----BEGIN CERTIFICATE-----')) throw invalid('it holds no certificate in PEM form');
  return text;
}

function readReceiver(settings: WebhookSettings): Receiver {
  const url = fromFile(settings.webhookUrlFile, 'URL', parseWebhookUrl) ?? new URL(settings.webhookUrl!);
  const token = fromFile(settings.webhookTokenFile, 'token', parseToken);
  if (token && (url.username || url.password))
    throw invalid("the webhook's URL has a user or password, so --webhook-token-file cannot be used too");
  const secret = fromFile(settings.webhookSecretFile, 'secret', parseSecret);
  return { url, token, secret, ca: fromFile(settings.webhookCaFile, 'CA', parseCa) };
}

/** So that a mistake stops the start, rather than the first fault's message. */
export function checkWebhookSettings(settings: WebhookSettings): void {
  if (settings.webhookUrl && settings.webhookUrlFile)
    throw invalid('give --webhook-url or --webhook-url-file, not both');
  if (hasWebhook(settings)) readReceiver(settings);
  else if (settings.webhookTokenFile ?? settings.webhookSecretFile ?? settings.webhookCaFile)
    throw invalid("the webhook's token, secret and CA need --webhook-url or --webhook-url-file");
}

/** One try, with the files as they are now. Redirects are not followed, so that a token goes nowhere else. */
export async function post(
  settings: WebhookSettings,
  message: Message,
  nowMs: number,
  stopping: AbortSignal,
): Promise<Failure | undefined> {
  let receiver: Receiver;
  try {
    receiver = readReceiver(settings);
  } catch (error) {
    return { reason: messageOf(error) };
  }
  const { url, token, secret, ca } = receiver;
  const headers = {
    ...headersOf(message, nowMs, secret),
    'user-agent': `poolstat/${VERSION}`,
    ...(token && { authorization: `Bearer ${token}` }),
  };
  const ending = new AbortController();
  const end = (): void => ending.abort();
  const deadline = setTimeout(end, settings.webhookTimeoutMs);
  stopping.addEventListener('abort', end);
  try {
    stopping.throwIfAborted();
    const request = url.protocol === 'https:' ? requestHttps : requestHttp;
    return await new Promise((resolve, reject) => {
      const sent = request(url, { method: 'POST', headers, ca, agent: false, signal: ending.signal }, (response) => {
        const status = response.statusCode ?? 0;
        const retryAfterMs = Number(response.headers['retry-after']) * SECOND_MS || undefined;
        response.destroy();
        resolve(status >= 200 && status < 300 ? undefined : { reason: `it answered ${status}`, status, retryAfterMs });
      });
      sent.on('error', reject).on('close', reject).end(message.body);
    });
  } catch (error) {
    stopping.throwIfAborted();
    if (ending.signal.aborted) return { reason: `no answer in ${formatDuration(settings.webhookTimeoutMs)}` };
    return { reason: errnoOf(error) ?? 'the request failed' };
  } finally {
    clearTimeout(deadline);
    stopping.removeEventListener('abort', end);
  }
}
