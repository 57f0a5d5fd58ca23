import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { copyPackage } from '../../common/install/package.js';
import { PACKAGE_ROOT } from '../../common/package-info.js';
import { temporaryDir } from '../support/cleanup.js';
import { finish, start } from '../support/processes.js';

test('the build leaves nothing in dist whose source is gone', () => {
  const built = readdirSync(join(PACKAGE_ROOT, 'dist'), { recursive: true, encoding: 'utf8' }).filter(
    (path) => path.endsWith('.js') && !path.startsWith('dashboard/'),
  );
  expect(built).toContain('cli/main.js');
  expect(built.filter((path) => !existsSync(join(PACKAGE_ROOT, path.replace(/js$/, 'ts'))))).toEqual([]);
});

test('what a release holds can load the simulator', async () => {
  const copy = join(temporaryDir(), 'poolstat');
  copyPackage(copy, undefined);
  const help = await finish(start(process.execPath, [join(copy, 'dist/cli/main.js'), 'demo', '--help']));
  expect(help).toMatchObject({ code: 0, stdout: expect.stringContaining('--history') });
});
