import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { type Account, accountInPasswd } from '../host/passwd.js';
import { hostPath, readHostFile } from './host-files.js';

export type FindAccount = (uid: number) => Promise<Account>;

const GETENT_DEADLINE_MS = 2000;

/** The user whose cgroups these are, by the path: a user's own service manager, or Slurm's folder on v1. */
export function uidOfPath(path: string): number | undefined {
  const [, managed, slurm] = /\/(?:user@(\d+)\.service|uid_(\d+)(?=\/job_))\//.exec(path) ?? [];
  return (managed ?? slurm) === undefined ? undefined : Number(managed ?? slurm);
}

/** Looks in the host's passwd file, then its directory service. A user known to neither is named by number. */
export function accountFinder(hostRoot: string): FindAccount {
  return async (uid) => {
    let account = accountInPasswd(await readHostFile(hostPath(hostRoot, 'etc/passwd')).catch(() => undefined), uid);
    if (!account && hostRoot === '/') {
      const options = { timeout: GETENT_DEADLINE_MS, killSignal: 'SIGKILL' } as const;
      const answer = await promisify(execFile)('getent', ['passwd', String(uid)], options).catch(() => undefined);
      account = accountInPasswd(answer?.stdout, uid);
    }
    return account ?? { name: uid === 0 ? 'root' : String(uid), home: undefined };
  };
}
