import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, expect, jest, test } from '@jest/globals';
import { PACKAGE_ROOT, VERSION } from '../../common/package-info.js';
import { MINUTE_MS } from '../../common/units.js';
import { temporaryDir } from '../support/cleanup.js';
import { entryPoint, finish, start } from '../support/processes.js';

// conda-forge's Node is a small program and some twenty shared libraries.

jest.setTimeout(10 * MINUTE_MS);

let condaNode: string;

beforeAll(() => {
  const args = ['24', 'node', '--print', 'process.execPath'];
  condaNode = execFileSync(join(PACKAGE_ROOT, '.ci/on-node'), args, { encoding: 'utf8' }).trim();
});

const install = (node: string, daemon, root: string, flags: string[] = [], env = {}) =>
  finish(start(node, [entryPoint(daemon), 'install', '--root', root, ...flags], { env }));
const version = (root: string, daemon: string) =>
  finish(start(join(root, `opt/poolstat/${daemon}/bin/poolstat-${daemon}`), ['--version']));

test.each(['agent', 'aggregator'])(
  "the %s that conda's Node installs starts, and needs nothing of conda's",
  async (daemon) => {
    const root = temporaryDir();
    expect(await install(condaNode, daemon, root)).toMatchObject({ code: 0 });
    expect(await version(root, daemon)).toMatchObject({ code: 0, stdout: expect.stringContaining(VERSION) });
    const libraries = execFileSync('ldd', [join(root, `opt/poolstat/${daemon}/bin/node`)], { encoding: 'utf8' });
    expect(libraries).toContain(`${root}/opt/poolstat/${daemon}/bin/../lib/libnode`);
    expect(libraries).not.toContain(dirname(dirname(condaNode)));
  },
);

test('a Node whose copy would not start is refused, and what was installed is left as it was', async () => {
  const root = temporaryDir();
  expect(await install(process.execPath, 'agent', root)).toMatchObject({ code: 0 });
  const settings = readFileSync(join(root, 'etc/poolstat/agent.yaml'), 'utf8');

  // As from an environment module: it finds its libraries only through a variable, which a service does not have.
  const node = join(temporaryDir(), 'node');
  const program = readFileSync(condaNode, 'latin1');
  writeFileSync(node, program.replaceAll('$ORIGIN/../lib', '$ORIGIN/../not'), { encoding: 'latin1', mode: 0o755 });
  const env = { LD_LIBRARY_PATH: join(condaNode, '../../lib') };
  expect(await install(node, 'agent', root, ['--pool', 'other'], env)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/nothing was installed.*libnode/),
  });
  expect(readFileSync(join(root, 'etc/poolstat/agent.yaml'), 'utf8')).toBe(settings);
  expect(readdirSync(join(root, 'opt/poolstat'))).toEqual(['agent']);
  expect(await version(root, 'agent')).toMatchObject({ code: 0 });
});
