import { spawnSync } from 'node:child_process';
import { mkdirSync, renameSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { messageOf, PoolstatError } from '../errors.js';
import { PACKAGE_ROOT, VERSION } from '../package-info.js';
import { MINUTE_MS } from '../units.js';
import { run } from './commands.js';
import { copyPackage } from './package.js';
import { type Daemon, installedPaths } from './paths.js';

/** All that a service finds in its environment. */
const SERVICE_ENVIRONMENT = { PATH: '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' };
const NOBODY = 65_534;

/** A copy of this program, beside the installed one, that has been seen to start. */
export interface StagedProgram {
  replaceInstalled(): void;
  /** Removes the copy, unless it has been installed. */
  discard(): void;
}

export function stageProgram(daemon: Daemon, root: string | undefined, user: string): StagedProgram {
  const installed = resolve(installedPaths(daemon, root).program);
  // The service's own user may not exist yet, and has no more rights than nobody.
  const uid = root === undefined && user !== 'root' ? NOBODY : undefined;
  if (installed === PACKAGE_ROOT) {
    proveItStarts(installed, daemon, uid);
    return { replaceInstalled: () => undefined, discard: () => undefined };
  }
  const fresh = `${installed}.new`;
  rmSync(fresh, { recursive: true, force: true });
  mkdirSync(fresh, { recursive: true });
  const discard = (): void => rmSync(fresh, { recursive: true, force: true });
  try {
    copyPackage(fresh, nodeToBundle());
    run('chmod', '-R', 'u=rwX,go=rX', fresh);
    proveItStarts(fresh, daemon, uid);
  } catch (error) {
    discard();
    throw error;
  }
  return {
    replaceInstalled() {
      rmSync(installed, { recursive: true, force: true });
      renameSync(fresh, installed);
    },
    discard,
  };
}

/** A release's own Node, or one that a service would not find, such as nvm's. The system's is left to the system. */
function nodeToBundle(): string | undefined {
  return /^\/usr(\/local)?\/bin\/node$/.test(process.execPath) ? undefined : process.execPath;
}

/** Without this shell's variables, since a Node from an environment module may start only with them. */
function proveItStarts(folder: string, daemon: Daemon, uid: number | undefined): void {
  const { stdout, stderr, status, signal, error } = spawnSync(join(folder, `bin/poolstat-${daemon}`), ['--version'], {
    env: SERVICE_ENVIRONMENT,
    cwd: '/',
    uid,
    gid: uid,
    encoding: 'utf8',
    timeout: 3 * MINUTE_MS,
  });
  if (status === 0 && stdout.includes(VERSION)) return;
  const said = error ? messageOf(error) : (/^.*error.*$/im.exec(stderr)?.[0] ?? stderr).trim();
  throw new PoolstatError(
    'precondition',
    `nothing was installed, because a copy of the program does not start as a service would (${said || `it ended with ${signal ?? status}`}); run this with the system's Node or one from nodejs.org in place of ${process.execPath}`,
  );
}
