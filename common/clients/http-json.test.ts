import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { temporaryDir } from '../../test/support/cleanup.js';
import { serveHttp, serveJson } from '../../test/support/http-server.js';
import { getJson, streamLines } from './http-json.js';
import { listNomad, nomadEndpoint } from './nomad.js';

test('JSON comes over a Unix socket', async () => {
  const server = await serveJson({ '/a': { name: 'é' } }, join(temporaryDir(), 's'));
  expect((await getJson(server, '/a')).body).toEqual({ name: 'é' });
});

test('each failure names the server and the cause, and no secret', async () => {
  const { url } = await serveHttp((request, response) => {
    if (request.url === '/moved') response.writeHead(302, { location: '/text' }).end();
    else if (request.url === '/slow') response.write('{');
    else response.writeHead(request.url === '/text' ? 200 : 403).end('{"message":"not \\"you\\""} and more');
  });
  const failure = (path, options) =>
    getJson({ url: url.replace('//', '//user:secret@') }, path, options).catch(({ code, message }) => [code, message]);
  expect(await failure('/no?token=secret')).toEqual(['denied', `${url}/no answered 403: not "you"`]);
  expect(await failure('/moved')).toEqual(['unavailable', `${url}/moved answered 302`]);
  expect(await failure('/text')).toEqual(['unavailable', `${url}/text did not answer in JSON`]);
  expect(await failure('/text', { maxBytes: 8 })).toEqual(['limit', `${url}/text sent more than 8 B`]);
  expect(await failure('/slow', { timeoutMs: 50 })).toEqual([
    'unavailable',
    `cannot read ${url}/slow: no answer in 50ms`,
  ]);
  expect(await failure('/slow', { signal: AbortSignal.timeout(20) })).toEqual([
    'unavailable',
    `cannot read ${url}/slow: cancelled`,
  ]);
});

test('lines are joined across chunks, and one that never ends is refused', async () => {
  let finish;
  const bytes = Buffer.from('one\n\nté\nlast');
  const server = await serveHttp((request, response) => {
    if (request.url === '/endless') return void response.write('x'.repeat(100));
    response.write(bytes.subarray(0, 7));
    finish = () => response.end(bytes.subarray(7));
  });
  const lines = [];
  await streamLines(server, '/', (line) => lines.push(line) === 1 && finish());
  expect(lines).toEqual(['one', 'té', 'last']);
  await expect(streamLines(server, '/endless', () => undefined, { maxBytes: 50 })).rejects.toMatchObject({
    code: 'limit',
  });
});

test("Nomad's lists are paged, with the token of its variable", async () => {
  const { url } = await serveHttp((request, response) => {
    const isFirst = !request.url.includes('next_token=b');
    if (isFirst) response.setHeader('X-Nomad-NextToken', 'b');
    response.end(JSON.stringify([isFirst ? request.headers['x-nomad-token'] : 'last']));
  });
  expect(await listNomad(nomadEndpoint({}, { NOMAD_ADDR: `${url}/`, NOMAD_TOKEN: 't\n' }), '/v1/jobs')).toEqual([
    't',
    'last',
  ]);
  expect(() => nomadEndpoint({}, { NOMAD_ADDR: 'localhost:4646' })).toThrow('is not an address such as');
});
