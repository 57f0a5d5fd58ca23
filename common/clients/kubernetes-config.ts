import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { invalid, quote } from '../errors.js';
import { readTextFile } from '../text-file.js';
import type { Endpoint } from './http-json.js';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

type Entry = Record<string, unknown>;

const bearer = (token: string | undefined): Record<string, string> =>
  token ? { Authorization: `Bearer ${token.trim()}` } : {};

/** The API server as a pod's service account reaches it. Undefined outside a pod, or in one with no token. */
export function inClusterEndpoint(
  environment: NodeJS.ProcessEnv = process.env,
  folder: string = SERVICE_ACCOUNT,
): Endpoint | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = '443' } = environment;
  if (!host || !existsSync(`${folder}/token`)) return undefined;
  return {
    url: `https://${host.includes(':') ? `[${host}]` : host}:${port}`,
    credentials: () => ({
      headers: bearer(readTextFile(`${folder}/token`, 'service account token')),
      tls: { ca: readTextFile(`${folder}/ca.crt`, 'cluster CA') },
    }),
  };
}

async function parseKubeconfig(path: string): Promise<Entry> {
  const text = readTextFile(path, 'kubeconfig');
  try {
    // The YAML library is loaded only when it is needed, to keep the agent small.
    const config: unknown = /^\s*\{\s*"/.test(text)
      ? JSON.parse(text)
      : (await import('yaml')).parse(text, { schema: 'failsafe', merge: true, logLevel: 'error' });
    return (config ?? {}) as Entry;
  } catch {
    // The parser's own message quotes the file, which holds secrets.
    throw invalid(`the kubeconfig ${path} is not valid YAML or JSON`);
  }
}

/** The server and user of a kubeconfig's current context, or of its only one. Credential plugins are not run. */
export async function kubeconfigEndpoint(path: string): Promise<Endpoint> {
  const config = await parseKubeconfig(path);
  const textOf = (entry: Entry, key: string): string | undefined => {
    const text = entry[key];
    return typeof text === 'string' && !/^(|null|~)$/.test(text) ? text : undefined;
  };
  const find = (kind: string, name: string | undefined): Entry => {
    const list = config[`${kind}s`];
    const entries = (Array.isArray(list) ? list : []) as (Entry | null)[];
    const entry = entries.find((candidate) => (name === undefined ? entries.length === 1 : candidate?.name === name));
    if (entry) return (entry[kind] ?? {}) as Entry;
    throw invalid(`the kubeconfig ${path} has no ${name === undefined ? `current ${kind}` : `${kind} ${quote(name)}`}`);
  };
  const context = find('context', textOf(config, 'current-context'));
  const cluster = find('cluster', textOf(context, 'cluster'));
  const user = textOf(context, 'user') === undefined ? {} : find('user', textOf(context, 'user'));
  const url = textOf(cluster, 'server') ?? '';
  if (!/^https?:\/\//.test(url)) throw invalid(`the kubeconfig ${path} has no http or https server address`);
  if ([user.exec, user['auth-provider']].some((plugin) => typeof plugin === 'object' && plugin !== null)) {
    throw invalid(`the kubeconfig ${path} uses a credential plugin; give it a token or a client certificate instead`);
  }

  const fileOf = (entry: Entry, key: string): string | undefined => {
    const file = textOf(entry, key);
    return file === undefined ? undefined : readTextFile(resolve(dirname(path), file), `kubeconfig's ${key}`);
  };
  const pemOf = (entry: Entry, key: string): string | undefined => {
    const data = textOf(entry, `${key}-data`);
    return data === undefined ? fileOf(entry, key) : Buffer.from(data, 'base64').toString();
  };
  return {
    url,
    credentials: () => ({
      headers: bearer(fileOf(user, 'tokenFile') ?? textOf(user, 'token')),
      tls: {
        ca: pemOf(cluster, 'certificate-authority'),
        cert: pemOf(user, 'client-certificate'),
        key: pemOf(user, 'client-key'),
        servername: textOf(cluster, 'tls-server-name'),
        rejectUnauthorized: !/^(true|yes|on)$/i.test(String(cluster['insecure-skip-tls-verify'])),
      },
    }),
  };
}
