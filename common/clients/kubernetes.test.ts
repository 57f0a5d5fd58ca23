import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { temporaryDir } from '../../test/support/cleanup.js';
import { serveHttp } from '../../test/support/http-server.js';
import { listKubernetes, parseQuantity, watchKubernetes } from './kubernetes.js';
import { inClusterEndpoint, kubeconfigEndpoint } from './kubernetes-config.js';

const KUBECONFIG = `current-context: two
contexts:
- { name: one, context: { cluster: none } }
- { name: two, context: { cluster: c, user: u } }
clusters:
- name: c
  cluster:
    server: https://api.example:6443
    certificate-authority-data: Q0E=
users:
- name: u
  user:
    tokenFile: token
    exec: null
`;

function kubeconfig(content: string | Buffer): string {
  const folder = temporaryDir();
  writeFileSync(join(folder, 'token'), 'secret\n');
  writeFileSync(join(folder, 'config'), content);
  return join(folder, 'config');
}

test.each([
  ['plain', KUBECONFIG],
  ['with a BOM and CRLF', `\ufeff${KUBECONFIG.replaceAll('\n', '\r\n')}`],
  ['in UTF-16', Buffer.from(`\ufeff${KUBECONFIG}`, 'utf16le')],
])('a kubeconfig is read %s', async (_, content) => {
  const { url, credentials } = await kubeconfigEndpoint(kubeconfig(content));
  expect(url).toBe('https://api.example:6443');
  expect(credentials()).toEqual({
    headers: { Authorization: 'Bearer secret' },
    tls: { ca: 'CA', rejectUnauthorized: true },
  });
});

test.each([
  ['', 'has no current context'],
  ['token: secret: [', 'is not valid YAML or JSON'],
  [KUBECONFIG.replace('context: two', 'context: one'), 'has no cluster "none"'],
  [KUBECONFIG.replace('exec: null', 'exec: { command: login }'), 'uses a credential plugin'],
])('a bad kubeconfig is refused with its reason (%#)', (content, reason) =>
  expect(kubeconfigEndpoint(kubeconfig(content))).rejects.toThrow(reason),
);

test("a pod's token is read for each call", () => {
  const folder = temporaryDir();
  const environment = { KUBERNETES_SERVICE_HOST: 'fd00::1' };
  expect(inClusterEndpoint(environment, folder)).toBeUndefined();
  for (const name of ['token', 'ca.crt']) writeFileSync(join(folder, name), 'old');
  const endpoint = inClusterEndpoint(environment, folder);
  writeFileSync(join(folder, 'token'), 'new');
  expect([endpoint.url, endpoint.credentials().headers]).toEqual([
    'https://[fd00::1]:443',
    { Authorization: 'Bearer new' },
  ]);
});

test('a list is paged, and a watch goes on from it until its version expires', async () => {
  const object = (name, resourceVersion) => ({ metadata: { name, resourceVersion } });
  const server = await serveHttp((request, response) => {
    const query = new URL(request.url, 'http://x').searchParams;
    const send = (...lines) => response.end(lines.map((line) => JSON.stringify(line)).join('\n'));
    if (query.get('resourceVersion') === '5')
      send({ type: 'ADDED', object: object('c', '6') }, { type: 'BOOKMARK', object: object('', '7') });
    else if (query.has('watch')) send({ type: 'ERROR', object: { code: 410 } });
    else if (query.has('continue')) send({ items: [object('b')], metadata: { resourceVersion: '5' } });
    else send({ items: [object('a')], metadata: { continue: 'more' } });
  });
  const names = [];
  const keep = ({ metadata }) => void names.push(metadata.name);
  const watch = (version) => watchKubernetes(server, { path: '/pods' }, version, (_, changed) => keep(changed));
  const next = await watch(await listKubernetes(server, { path: '/pods' }, keep));
  expect([names, next, await watch(next)]).toEqual([['a', 'b', 'c'], '7', undefined]);
});

test.each([
  ['100m', 0.1],
  ['2', 2],
  ['1.5Gi', 1.5 * 2 ** 30],
  ['5M', 5e6],
  ['1e3', 1000],
  ['1E', 1e18],
  ['500u', 0.0005],
  ['-1', undefined],
  ['lots', undefined],
])('the quantity %s is %s', (text, amount) => expect(parseQuantity(text)).toBe(amount));
