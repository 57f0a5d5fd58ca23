import { spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { expect, test } from '@jest/globals';
import { PACKAGE_ROOT } from '../../common/package-info.js';
import { temporaryDir } from '../support/cleanup.js';

const DIRECTION = 'import-x/no-restricted-paths';
const CIRCLE = 'import-x/no-cycle';

/** A file, what it imports (types only), and the rule that must refuse that, if any. */
const CASES = [
  ['proto/a.ts', 'common/leaf.ts', DIRECTION],
  ['common/a.ts', 'agent/leaf.ts', DIRECTION],
  ['agent/a.ts', 'aggregator/model/leaf.ts', DIRECTION],
  ['agent/b.ts', 'test/leaf.ts', DIRECTION],
  ['agent/c.ts', 'common/leaf.ts'],
  ['agent/c.test.ts', 'test/leaf.ts'],
  ['client/a.ts', 'agent/leaf.ts', DIRECTION],
  ['aggregator/a.ts', 'agent/leaf.ts', DIRECTION],
  ['aggregator/model/a.ts', 'aggregator/store/leaf.ts', DIRECTION],
  ['aggregator/store/a.ts', 'aggregator/core/leaf.ts', DIRECTION],
  ['aggregator/store/b.ts', 'ioredis'],
  ['aggregator/core/a.ts', 'aggregator/server/leaf.ts', DIRECTION],
  ['aggregator/core/b.ts', 'ioredis', 'no-restricted-imports'],
  ['aggregator/ingest/a.ts', 'aggregator/features/auth/leaf.ts', DIRECTION],
  ['aggregator/features/groups/a.ts', 'aggregator/adapters/leaf.ts', DIRECTION],
  ['aggregator/features/history/a.ts', 'aggregator/features/nodes/leaf.ts'],
  ['aggregator/features/nodes/a.ts', 'aggregator/features/history/leaf.ts', DIRECTION],
  ['aggregator/features.ts', 'aggregator/features/unlisted/leaf.ts', DIRECTION],
  ['simulator/a.ts', 'cli/leaf.ts', DIRECTION],
  ['cli/a.ts', 'aggregator/core/leaf.ts'],
  ['dashboard/a.tsx', 'common/leaf.ts', DIRECTION],
  ['dashboard/b.tsx', 'common/formats/leaf.ts'],
  ['cli/one.ts', 'cli/two.ts', CIRCLE],
  ['cli/two.ts', 'cli/three.tsx', CIRCLE],
  ['cli/three.tsx', 'cli/one.ts', CIRCLE],
];

test('the linter refuses each wrong import, and no other', () => {
  const root = realpathSync(temporaryDir());
  const put = (file, text) => {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), `${text}\nexport type Own = 1;\n`);
  };
  for (const [file, imported] of CASES) {
    if (imported.endsWith('leaf.ts')) put(imported, '');
    const path = imported.includes('/') ? `./${relative(dirname(file), imported).replace(/\.tsx?$/, '.js')}` : imported;
    put(file, `import type { Own as Other } from '${path}';`);
  }
  copyFileSync(join(PACKAGE_ROOT, 'eslint.imports.js'), join(root, 'eslint.config.mjs'));
  symlinkSync(join(PACKAGE_ROOT, 'node_modules'), join(root, 'node_modules'));

  const eslint = join(PACKAGE_ROOT, 'node_modules/eslint/bin/eslint.js');
  const { stdout, stderr } = spawnSync(process.execPath, [eslint, '--format', 'json'], { cwd: root, encoding: 'utf8' });
  if (stdout === '') throw new Error(stderr);
  const found = JSON.parse(stdout).flatMap(({ filePath, messages }) =>
    messages.map(({ ruleId }) => `${relative(root, filePath)} ${ruleId}`),
  );
  const expected = CASES.flatMap(([file, , rule]) => (rule ? `${file} ${rule}` : []));
  expect(found.sort()).toEqual(expected.sort());
});
