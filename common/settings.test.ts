import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { Command } from 'commander';
import { temporaryDir } from '../test/support/cleanup.js';
import { asDurationMs, asText, list, optional, toggle, value } from './setting-types.js';
import { addSettings, resolveSettings } from './settings.js';

const table = {
  intervalMs: value('DURATION', '', '10s', asDurationMs(1000, 60_000)),
  nodeName: optional('NAME', '', asText),
  noAuth: toggle(''),
  peer: list('URL', '', asText),
};

function resolve(args: string[], environment = {}, file?: string | Buffer) {
  const path = join(temporaryDir(), 'settings.yaml');
  if (file !== undefined) writeFileSync(path, file);
  const command = addSettings(new Command(), table);
  command.parse([...args, ...(file === undefined ? [] : ['--config', path])], { from: 'user' });
  return resolveSettings(command, table, environment);
}

test('a flag outranks a variable, which outranks the file, which outranks the default', async () => {
  const variable = { POOLSTAT_INTERVAL: '3s' };
  expect((await resolve(['--interval', '2s'], variable, 'interval: 4s')).intervalMs).toBe(2000);
  expect((await resolve([], variable, 'interval: 4s')).intervalMs).toBe(3000);
  expect((await resolve([], {}, 'interval: 4s')).intervalMs).toBe(4000);
  expect(await resolve([])).toEqual({ intervalMs: 10_000, nodeName: undefined, noAuth: false, peer: [] });
});

test('switches and lists work in all three places', async () => {
  const expected = { noAuth: true, peer: ['a', 'b'] };
  expect(await resolve(['--no-auth', '--peer', 'a', '--peer', 'b'])).toMatchObject(expected);
  expect(await resolve([], { POOLSTAT_NO_AUTH: '1', POOLSTAT_PEER: 'a, b' })).toMatchObject(expected);
  expect(await resolve([], {}, 'no-auth: yes\npeer: [a, b]')).toMatchObject(expected);
});

describe('a settings file', () => {
  const clean = 'interval: 5s\nnode-name: 007\n';
  test.each([
    ['with a BOM and CRLF', `\ufeff${clean.replaceAll('\n', '\r\n')}`],
    ['in UTF-16', Buffer.from(`\ufeff${clean}`, 'utf16le')],
    ['with bare seconds and other spellings of keys', 'Interval: 5\nnode_name: "007"\nnoAuth:\n'],
    ['laid out with no-break spaces', ' interval: 5s # often\n node-name: "007"\n'.replaceAll(' ', '\u00a0')],
    ['as JSON', '{"interval": 5, "nodeName": "007", "peer": null}'],
  ])('is read %s', async (_name, content) => {
    expect(await resolve([], {}, content)).toEqual({ intervalMs: 5000, nodeName: '007', noAuth: false, peer: [] });
  });

  test('keeps a no-break space inside a value', async () => {
    const file = 'node-name:\u00a0a\u00a0b\npeer: ["c\u00a0#d", e\u00a0f]';
    expect(await resolve([], {}, file)).toMatchObject({ nodeName: 'a\u00a0b', peer: ['c\u00a0#d', 'e\u00a0f'] });
  });

  test.each([
    ['\nintervall: 5s', /line 2: unknown key "intervall"; did you mean "interval"\?/],
    ['interval: 2m', /line 1: interval: it must be from 1s to 1m, not "2m"/],
    ['interval: [1, 2]', /interval: expected a single value/],
    ['node-name: a\nnode_name: b', /line 2: node-name is given twice/],
    ['```yaml\ninterval: 5s\n```', /line 1: .*a Markdown fence/],
    ['interval=5s', /expected lines of the form "key: value"/],
  ])('%j is refused with its cause', async (content, message) => {
    await expect(resolve([], {}, content)).rejects.toThrow(message);
  });
});
