import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import type { RequestOptions } from 'node:https';
import { type ErrorCode, errnoOf, messageOf, PoolstatError } from '../errors.js';
import { formatBytes, formatDuration, MIB } from '../units.js';

/** Where a server is, and how to be trusted by it. */
export interface Endpoint {
  /** http://HOST:PORT or https://HOST:PORT, perhaps with a path before the API's own; or unix:///PATH. */
  url: string;
  /** Called for each request, as tokens and certificates are rotated on disk. */
  credentials?: () => { headers?: Record<string, string>; tls?: TlsOptions };
}

export type TlsOptions = Pick<RequestOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;

export interface CallOptions {
  /** For the whole call, 10 s by default. For `streamLines`, the longest silence. */
  timeoutMs?: number;
  /** For the whole body, 32 MiB by default. For `streamLines`, for one line. */
  maxBytes?: number;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

const STATUS_CODES: Record<number, ErrorCode> = { 401: 'unauthenticated', 403: 'denied', 404: 'not-found' };

/** An answer other than 2xx. Redirects are not followed, so that a token goes nowhere else. */
export class HttpStatusError extends PoolstatError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(STATUS_CODES[status] ?? 'unavailable', message);
  }
}

/** Without its query or any password. */
function describe({ url }: Endpoint, path: string): string {
  const server = url.replace(/\/\/[^/]*@/, '//').replace(/[?#].*/, '');
  const route = path.replace(/\?.*/, '');
  return url.startsWith('unix:') ? `${route} at ${server}` : server.replace(/\/$/, '') + route;
}

async function send(
  endpoint: Endpoint,
  path: string,
  options: CallOptions,
  signal: AbortSignal,
): Promise<IncomingMessage> {
  const socketPath = /^unix:(?:\/\/)?(.*)/.exec(endpoint.url)?.[1];
  const url = new URL(
    socketPath === undefined ? endpoint.url.replace(/\/$/, path ? '' : '/') + path : `http://localhost${path}`,
  );
  const { request } = url.protocol === 'https:' ? await import('node:https') : await import('node:http');
  const { headers, tls } = endpoint.credentials?.() ?? {};
  // A connection for each call: calls are seconds apart, and a kept one may have died unnoticed.
  const settings = { ...tls, socketPath, signal, agent: false, headers: { ...headers, ...options.headers } };
  return new Promise((resolve, reject) => request(url, settings, resolve).on('error', reject).end());
}

async function refusal(response: IncomingMessage, what: string): Promise<HttpStatusError> {
  let reason = '';
  for await (const chunk of response) if ((reason += String(chunk)).length > 4096) break;
  reason = /"message": ?"((?:[^"\\]|\\.)*)"/.exec(reason)?.[1]?.replaceAll('\\"', '"') ?? reason;
  reason = reason.replace(/\s+/g, ' ').trim().slice(0, 200);
  return new HttpStatusError(
    response.statusCode ?? 0,
    `${what} answered ${response.statusCode}${reason && `: ${reason}`}`,
  );
}

/** Runs one GET under its deadline, which `consume` may restart, and words every failure. */
async function call<T>(
  endpoint: Endpoint,
  path: string,
  options: CallOptions,
  consume: (response: IncomingMessage, checkSize: (bytes: number) => void, deadline: NodeJS.Timeout) => Promise<T>,
): Promise<T> {
  const { timeoutMs = 10_000, maxBytes = 32 * MIB, signal } = options;
  const what = describe(endpoint, path);
  const ending = new AbortController();
  const end = (): void => ending.abort();
  const deadline = setTimeout(end, timeoutMs);
  signal?.addEventListener('abort', end);
  const checkSize = (bytes: number): void => {
    if (bytes > maxBytes) throw new PoolstatError('limit', `${what} sent more than ${formatBytes(maxBytes)}`);
  };
  try {
    signal?.throwIfAborted();
    const response = await send(endpoint, path, options, ending.signal);
    if (Math.floor((response.statusCode ?? 0) / 100) !== 2) throw await refusal(response, what);
    const result = await consume(response, checkSize, deadline);
    // A body that ends with its connection looks complete when we cut it.
    ending.signal.throwIfAborted();
    return result;
  } catch (error) {
    if (error instanceof PoolstatError) throw error;
    const late = ending.signal.aborted ? `no answer in ${formatDuration(timeoutMs)}` : undefined;
    const reason = signal?.aborted ? 'cancelled' : (late ?? (messageOf(error) || errnoOf(error)));
    throw new PoolstatError('unavailable', `cannot read ${what}: ${reason}`, { cause: error });
  } finally {
    clearTimeout(deadline);
    signal?.removeEventListener('abort', end);
  }
}

export function getText(
  endpoint: Endpoint,
  path: string,
  options: CallOptions = {},
): Promise<{ text: string; headers: IncomingHttpHeaders }> {
  return call(endpoint, path, options, async (response, checkSize) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of response as AsyncIterable<Buffer>) {
      checkSize((bytes += chunk.length));
      chunks.push(chunk);
    }
    return { text: Buffer.concat(chunks).toString(), headers: response.headers };
  });
}

/** The answer's shape is taken on trust. */
export async function getJson<T>(
  endpoint: Endpoint,
  path: string,
  options?: CallOptions,
): Promise<{ body: T; headers: IncomingHttpHeaders }> {
  const { text, headers } = await getText(endpoint, path, options);
  try {
    return { body: JSON.parse(text) as T, headers };
  } catch {
    throw new PoolstatError('unavailable', `${describe(endpoint, path)} did not answer in JSON`);
  }
}

/** Hands over each line that is not blank as it arrives, and resolves when the server ends the stream. */
export function streamLines(
  endpoint: Endpoint,
  path: string,
  onLine: (line: string) => void,
  options: CallOptions = {},
): Promise<void> {
  return call(endpoint, path, options, async (response, checkSize, deadline) => {
    let unfinished = '';
    for await (const chunk of response.setEncoding('utf8') as AsyncIterable<string>) {
      deadline.refresh();
      const lines = chunk.split('\n');
      lines[0] = unfinished + lines[0];
      for (const line of lines) checkSize(line.length);
      unfinished = lines.pop()!;
      for (const line of lines) if (line.trim() !== '') onLine(line);
    }
    if (unfinished.trim() !== '') onLine(unfinished);
  });
}
