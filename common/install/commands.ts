import { execFileSync, spawnSync } from 'node:child_process';
import { messageOf, PoolstatError } from '../errors.js';

/** After a plain `su`, PATH lacks the folders that hold useradd. */
const environment = (): NodeJS.ProcessEnv => ({ ...process.env, PATH: `${process.env.PATH}:/usr/sbin:/sbin` });

export function succeeds(command: string, ...args: string[]): boolean {
  return spawnSync(command, args, { env: environment(), stdio: 'ignore' }).status === 0;
}

export function run(command: string, ...args: string[]): string {
  try {
    return execFileSync(command, args, { env: environment(), encoding: 'utf8', stdio: ['ignore', 'pipe', 'pipe'] });
  } catch (error) {
    throw new PoolstatError('precondition', messageOf(error).trim().replaceAll('\n', ': '));
  }
}
