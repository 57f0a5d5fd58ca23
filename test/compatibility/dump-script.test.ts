import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { transformSync } from '@swc/core';
import { PACKAGE_ROOT } from '../../common/package-info.js';
import { temporaryDir } from '../support/cleanup.js';
import { report, startLab } from '../support/lab.js';
import { finish, start } from '../support/processes.js';

test("a user's copy of the released dump script still finds its modules, and works", async () => {
  const source = readFileSync(join(PACKAGE_ROOT, 'test/compatibility/dump-node-totals-0.1.0.txt'), 'utf8');
  const { code } = transformSync(source, { swcrc: false, jsc: { parser: { syntax: 'typescript' }, target: 'es2023' } });
  const folder = temporaryDir();
  for (const name of ['common', 'proto']) symlinkSync(join(PACKAGE_ROOT, 'dist', name), join(folder, name));
  symlinkSync(join(PACKAGE_ROOT, 'node_modules'), join(folder, 'node_modules'));
  mkdirSync(join(folder, 'scripts'));
  const script = join(folder, 'scripts/copy.mjs');
  writeFileSync(script, code);

  const lab = await startLab(Date.UTC(2026, 2, 1));
  await lab.send('one', [report(lab.nowMs - 10_000, lab.nowMs)]);
  const { stdout, ...ending } = await finish(start(process.execPath, [script, '--address', lab.grpc]));
  expect(ending).toEqual({ code: 0, stderr: '' });
  expect(JSON.parse(stdout)).toMatchObject({
    asOf: '2026-03-01T00:00:00.000Z',
    name: 'one',
    hostUsed: { cpuCores: 2 },
  });
});
