import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { invalid, PoolstatError, quote } from '../errors.js';
import { readTextFile } from '../text-file.js';
import { type CallOptions, type Endpoint, getJson } from './http-json.js';

/** Each outranks the variable that Nomad's own CLI reads for it. */
export interface NomadOptions {
  address?: string;
  tokenFile?: string;
  caFile?: string;
  certFile?: string;
  keyFile?: string;
  serverName?: string;
  skipVerify?: boolean;
}

const MAX_PAGES = 1000;

export function asNomadAddress(text: string): string {
  if (/^(https?:\/\/[^/\s]|unix:\/\/\/)/.test(text.trim()) && URL.canParse(text)) return text.trim();
  throw invalid(`${quote(text)} is not an address such as http://127.0.0.1:4646 or unix:///run/nomad.sock`);
}

export function nomadEndpoint(options: NomadOptions, environment: NodeJS.ProcessEnv = process.env): Endpoint {
  const { NOMAD_ADDR, NOMAD_TOKEN, NOMAD_HTTP_AUTH, NOMAD_CAPATH, NOMAD_SKIP_VERIFY = '' } = environment;
  const read = (path: string | undefined, what: string): string | undefined =>
    path ? readTextFile(path, `Nomad ${what}`) : undefined;
  return {
    url: asNomadAddress(options.address ?? (NOMAD_ADDR || 'http://127.0.0.1:4646')),
    credentials() {
      const token = (read(options.tokenFile, 'token file') ?? NOMAD_TOKEN)?.trim();
      const caFile = options.caFile ?? environment.NOMAD_CACERT;
      const caFolder = !caFile && NOMAD_CAPATH ? readdirSync(NOMAD_CAPATH, { withFileTypes: true }) : undefined;
      return {
        headers: {
          ...(token && { 'X-Nomad-Token': token }),
          ...(NOMAD_HTTP_AUTH && { Authorization: `Basic ${Buffer.from(NOMAD_HTTP_AUTH).toString('base64')}` }),
        },
        tls: {
          ca:
            caFolder
              ?.filter((entry) => !entry.isDirectory())
              .map(({ name }) => read(join(NOMAD_CAPATH!, name), 'CA')!) ?? read(caFile, 'CA'),
          cert: read(options.certFile ?? environment.NOMAD_CLIENT_CERT, 'client certificate'),
          key: read(options.keyFile ?? environment.NOMAD_CLIENT_KEY, 'client key'),
          servername: options.serverName ?? (environment.NOMAD_TLS_SERVER_NAME || undefined),
          rejectUnauthorized: !(options.skipVerify ?? /^(1|t|true)$/i.test(NOMAD_SKIP_VERIFY)),
        },
      };
    },
  };
}

/** Every item of one of Nomad's lists, a page at a time. */
export async function listNomad<T>(
  endpoint: Endpoint,
  path: string,
  query: Record<string, string> = {},
  options?: CallOptions,
): Promise<T[]> {
  const items: T[] = [];
  const parameters = new URLSearchParams({ per_page: '1000', ...query });
  for (let page = 0; page < MAX_PAGES; page++) {
    const { body, headers } = await getJson<T[] | null>(endpoint, `${path}?${parameters.toString()}`, options);
    if (body !== null && !Array.isArray(body)) throw new PoolstatError('unavailable', `Nomad's ${path} is not a list`);
    for (const item of body ?? []) items.push(item);
    const next = headers['x-nomad-nexttoken'];
    if (typeof next !== 'string' || next === '') return items;
    parameters.set('next_token', next);
  }
  throw new PoolstatError('limit', `Nomad's ${path} has more than ${MAX_PAGES} pages`);
}
