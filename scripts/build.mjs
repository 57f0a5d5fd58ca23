// Builds whatever is out of date. With --install it first installs missing dependencies, so it must need none itself.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

/** @type {(command: string, ...args: string[]) => void} */
function run(command, ...args) {
  try {
    // Standard output belongs to whatever runs after the build.
    execFileSync(command, args, { stdio: ['ignore', process.stderr, process.stderr] });
  } catch {
    console.error(`The build failed at: ${command} ${args.join(' ')}`);
    process.exit(1);
  }
}

/** @type {(path: string) => string[]} */
const filesUnder = (path) =>
  statSync(path).isDirectory() ? readdirSync(path).flatMap((name) => filesUnder(join(path, name))) : [path];

/** @type {(path: string) => void} */
function removeEmptyFolders(path) {
  if (!statSync(path).isDirectory()) return;
  for (const name of readdirSync(path)) removeEmptyFolders(join(path, name));
  if (readdirSync(path).length === 0) rmSync(path, { recursive: true });
}

/** @type {(stampFile: string, inputs: string[], step: () => void) => void} */
function whenChanged(stampFile, inputs, step) {
  const hash = createHash('sha256');
  for (const file of inputs.flatMap(filesUnder)) hash.update(file).update(readFileSync(file));
  const digest = hash.digest('hex');
  if (existsSync(stampFile) && readFileSync(stampFile, 'utf8') === digest) return;
  step();
  mkdirSync(dirname(stampFile), { recursive: true });
  writeFileSync(stampFile, digest);
}

const installRecord = 'node_modules/.package-lock.json';
const installed = existsSync(installRecord) && statSync(installRecord).mtimeMs >= statSync('package-lock.json').mtimeMs;
if (process.argv.includes('--install') && !installed) {
  run('npm', 'ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund');
}

whenChanged('proto/generated/.stamp', ['proto/poolstat', 'proto/kubelet', 'buf.gen.yaml'], () =>
  run('node_modules/.bin/buf', 'generate'),
);
whenChanged('dist/proto/.stamp', ['proto/poolstat', 'scripts/build.mjs'], () => {
  mkdirSync('dist/proto', { recursive: true });
  const describe = ['build', '--as-file-descriptor-set', '--output'];
  run('node_modules/.bin/buf', ...describe, 'dist/proto/descriptors.binpb', '--path', 'proto/poolstat/v1');
  const health = ['node_modules/grpc-health-check/proto', '--config', '{"version":"v1"}', '--exclude-source-info'];
  run('node_modules/.bin/buf', ...describe, 'dist/proto/health.binpb', ...health);
});
run('node_modules/.bin/tsc', '-b');
// The compiler leaves the output of a source that was moved or deleted, and a package would ship it.
for (const file of filesUnder('dist').filter((path) => !path.startsWith('dist/dashboard/'))) {
  const source = /^dist\/(?:types\/)?(.+)\.(?:js|d\.ts)$/.exec(file)?.[1];
  if (source && !existsSync(`${source}.ts`) && !existsSync(`${source}.tsx`)) rmSync(file);
}
removeEmptyFolders('dist');
if (existsSync('dashboard/vite.config.ts')) {
  whenChanged('dist/dashboard/.stamp', ['dashboard', 'common'], () =>
    run('node_modules/.bin/vite', 'build', 'dashboard', '--logLevel', 'warn'),
  );
}
for (const entry of Object.values(JSON.parse(readFileSync('package.json', 'utf8')).bin)) {
  if (existsSync(entry)) chmodSync(entry, 0o755);
}
