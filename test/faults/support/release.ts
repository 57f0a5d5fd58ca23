import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { cachePath } from '../../../common/cache-path.js';
import { PACKAGE_ROOT } from '../../../common/package-info.js';
import { temporaryDir } from '../../support/cleanup.js';
import { finish, start } from '../../support/processes.js';
import { clientOf } from '../../support/stack.js';

/** Release 0.1.0, the last to write format 1. */
const COMMIT = 'b236569';

/** Builds the release from git into the user's cache, once. POOLSTAT_TEST_RELEASE names a build to use instead. */
export function builtRelease(): string {
  const folder = process.env.POOLSTAT_TEST_RELEASE ?? cachePath(`release-${COMMIT}`);
  if (existsSync(join(folder, 'dist/aggregator/main.js'))) return folder;
  const partial = `${folder}.partial`;
  rmSync(partial, { recursive: true, force: true });
  mkdirSync(partial, { recursive: true });
  const archive = join(temporaryDir(), 'release.tar');
  const git = (...args: string[]) => execFileSync('git', args, { cwd: PACKAGE_ROOT, encoding: 'utf8' }).trim();
  if (git('rev-parse', '--is-shallow-repository') === 'true') git('fetch', '--unshallow');
  git('archive', '--output', archive, COMMIT);
  execFileSync('tar', ['-xf', archive, '-C', partial]);
  execFileSync(process.execPath, ['scripts/build.mjs', '--install'], { cwd: partial, stdio: 'pipe' });
  renameSync(partial, folder);
  return folder;
}

/** `file` is in the release's dist/. */
export function startReleased(file: string, args: string[]) {
  return start(process.execPath, [join(builtRelease(), 'dist', file), ...args]);
}

export function launchReleasedAggregator(redisUrl: string, args: string[] = []) {
  const listen = ['--grpc-listen', '127.0.0.1:0', '--http-listen', '127.0.0.1:0'];
  return startReleased('aggregator/main.js', [
    ...listen,
    '--no-auth',
    '--data-dir',
    temporaryDir(),
    '--redis-url',
    redisUrl,
    ...args,
  ]);
}

export async function startReleasedAggregator(redisUrl: string, args: string[] = []) {
  const running = launchReleasedAggregator(redisUrl, args);
  const [, grpc] = await running.waitForOutput(/listening grpc="(.+?)"/);
  const cli = (...words: string[]) => finish(startReleased('cli/main.js', ['--address', grpc, ...words]));
  return { running, grpc, client: clientOf(grpc), cli };
}
