import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { FixtureHost } from '../../test/support/fixture-host.js';
import { hostPath, readHostFile } from './host-files.js';

function rootWith(links: Record<string, string>) {
  const { root } = new FixtureHost();
  for (const [path, target] of Object.entries(links)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    symlinkSync(target, join(root, path));
  }
  return root;
}

test.each([
  ['no link', {}, 'var/lib/x/file'],
  ['an absolute link', { 'var/lib/x': '/disk/x' }, 'disk/x/file'],
  ['a relative link', { 'var/lib/x': '../../disk/x' }, 'disk/x/file'],
  ['a link to a link', { var: '/a', 'a/lib': '/b', 'b/x/file': 'other' }, 'b/x/other'],
  ['a step back out of a link', { 'var/lib/x': '/a/../y', a: '/deep/er' }, 'deep/y/file'],
  ['a link that climbs above the root', { 'var/lib/x': '../../../../../../etc' }, 'etc/file'],
])('%s is followed under the root of the host', (_, links, found) => {
  const root = rootWith(links);
  expect(hostPath(root, '/var/lib', 'x/file')).toBe(join(root, found));
});

test('links in a circle are an error', () => {
  expect(() => hostPath(rootWith({ a: '/b', b: '/a' }), 'a/file')).toThrow('too many links');
});

test('a file that is too large is refused, not cut short', async () => {
  const host = new FixtureHost();
  host.write('file', '12345');
  expect(await readHostFile(join(host.root, 'file'), 5)).toBe('12345');
  await expect(readHostFile(join(host.root, 'file'), 4)).rejects.toThrow('is larger than');
});
