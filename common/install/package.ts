import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { PoolstatError } from '../errors.js';
import { PACKAGE_ROOT } from '../package-info.js';
import { copyNode } from './node.js';

interface Manifest {
  bin: Record<string, string>;
  files: string[];
  dependencies?: Record<string, string>;
  optionalDependencies?: Record<string, string>;
}

/** TypeScript, source maps and build records are not needed to run. */
const NOT_SHIPPED = /\.([cm]?ts|map|tsbuildinfo|stamp)$/;

const manifestIn = (folder: string): Manifest =>
  JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')) as Manifest;

/** Copies this package, with its dependencies, a launcher for each command and perhaps a Node binary, into a new folder. */
export function copyPackage(destination: string, nodeBinary: string | undefined): void {
  const { bin, files } = manifestIn(PACKAGE_ROOT);
  const excluded = files.filter((entry) => entry.startsWith('!')).map((entry) => join(PACKAGE_ROOT, entry.slice(1)));
  const filter = (path: string): boolean =>
    !NOT_SHIPPED.test(path) && !excluded.includes(path) && basename(path) !== 'node_modules';
  const own = ['package.json', 'README.md', 'LICENSE', ...files].filter((entry) =>
    existsSync(join(PACKAGE_ROOT, entry)),
  );
  for (const entry of own) cpSync(join(PACKAGE_ROOT, entry), join(destination, entry), { recursive: true, filter });
  for (const folder of dependenciesOf(PACKAGE_ROOT)) {
    // Installed by npm, the package may have its dependencies beside it and not inside.
    const place = relative(PACKAGE_ROOT, folder).replace(/^(\.\.\/)+(node_modules\/)?/, 'node_modules/');
    const isNeeded = (path: string): boolean => path === folder || (filter(path) && path !== join(folder, 'test'));
    cpSync(folder, join(destination, place), { recursive: true, dereference: true, filter: isNeeded });
  }

  mkdirSync(join(destination, 'bin'));
  for (const [name, entryPoint] of Object.entries(bin)) {
    writeFileSync(join(destination, 'bin', name), launcher(entryPoint), { mode: 0o755 });
  }
  if (nodeBinary) copyNode(nodeBinary, destination);
}

function launcher(entryPoint: string): string {
  return `#!/bin/sh
bin=$(dirname "$(readlink -f "$0")")
node=$bin/node
[ -x "$node" ] || node=$(command -v node) || {
  echo "\${0##*/}: Node.js 20.19 or later is needed; install it, or use a release that was made with --node" >&2
  exit 1
}
exec "$node" "$bin/../${entryPoint}" "$@"
`;
}

/** The folder of every package that is needed at run time, as Node would find it. */
function dependenciesOf(root: string): string[] {
  const found = new Set([root]);
  for (const folder of found) {
    const { dependencies = {}, optionalDependencies = {} } = manifestIn(folder);
    for (const name of Object.keys({ ...dependencies, ...optionalDependencies })) {
      const dependency = findPackage(name, folder);
      if (dependency) found.add(dependency);
      else if (!(name in optionalDependencies))
        throw new PoolstatError('precondition', `the package ${name} is missing; run: npm ci`);
    }
  }
  return [...found].slice(1);
}

function findPackage(name: string, from: string): string | undefined {
  const folder = join(from, 'node_modules', name);
  if (existsSync(join(folder, 'package.json'))) return folder;
  return from === dirname(from) ? undefined : findPackage(name, dirname(from));
}
