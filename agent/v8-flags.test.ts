import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from '@jest/globals';
import { PACKAGE_ROOT } from '../common/package-info.js';

test('this Node knows every flag, as V8 would only complain of one that it does not', () => {
  const module = JSON.stringify(pathToFileURL(join(PACKAGE_ROOT, 'dist/agent/v8-flags.js')));
  const script = `import(${module}).then((flags) => Object.values(flags).forEach((tune) => tune()))`;
  const run = spawnSync(process.execPath, ['-e', script], { encoding: 'utf8' });
  expect(run).toMatchObject({ status: 0, stdout: '', stderr: '' });
});
