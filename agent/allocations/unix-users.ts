import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { type UnixUser, userInPasswd } from '../host/passwd.js';
import { hostPath, readHostFile } from './host-files.js';

export type FindUser = (uid: number) => Promise<UnixUser>;

const GETENT_DEADLINE_MS = 2000;

/** The user whose cgroups these are, by the path: a user's own service manager, or Slurm's folder on v1. */
export function uidOfPath(path: string): number | undefined {
  const [, managed, slurm] = /\/(?:user@(\d+)\.service|uid_(\d+)(?=\/job_))\//.exec(path) ?? [];
  return (managed ?? slurm) === undefined ? undefined : Number(managed ?? slurm);
}

/** Looks in the host's passwd file, then its directory service. A user known to neither is named by number. */
export function userFinder(hostRoot: string): FindUser {
  return async (uid) => {
    let user = userInPasswd(await readHostFile(hostPath(hostRoot, 'etc/passwd')).catch(() => undefined), uid);
    if (!user && hostRoot === '/') {
      const options = { timeout: GETENT_DEADLINE_MS, killSignal: 'SIGKILL' } as const;
      const answer = await promisify(execFile)('getent', ['passwd', String(uid)], options).catch(() => undefined);
      user = userInPasswd(answer?.stdout, uid);
    }
    return user ?? { name: uid === 0 ? 'root' : String(uid), home: undefined };
  };
}
