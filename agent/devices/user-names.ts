import { readFileSync } from 'node:fs';
import { MINUTE_MS, SECOND_MS } from '../../common/units.js';
import { hostPath } from '../allocations/host-files.js';
import { userInPasswd } from '../host/passwd.js';
import { Tool } from './tool.js';

const REMEMBER_MS = 10 * MINUTE_MS;
const MAX_USERS = 4096;

/** Unix users' names, from the host's passwd file or else from its directory (LDAP and the like). */
export class UserNames {
  private readonly names = new Map<number, { name: string; atMs: number }>();
  private readonly getent = new Tool({ name: 'getent', path: undefined, folders: ['/usr/bin'] });
  private readonly stopping = new AbortController();
  private lookups: Promise<void> = Promise.resolve();

  constructor(private readonly hostRoot: string) {}

  /** A directory can be slow, so it is asked in the background, and until it answers the name is the number. */
  nameOf(uid: number): string {
    const known = this.names.get(uid);
    if (known && performance.now() - known.atMs < REMEMBER_MS) return known.name;
    if (this.names.size >= MAX_USERS) this.names.clear();
    const local = userInPasswd(readPasswd(this.hostRoot), uid)?.name;
    const entry = { name: local ?? known?.name ?? String(uid), atMs: performance.now() };
    this.names.set(uid, entry);
    // A container's own users are not the host's.
    if (local === undefined && this.hostRoot === '/') {
      this.lookups = this.lookups.then(async () => {
        const call = { timeoutMs: 5 * SECOND_MS, signal: this.stopping.signal };
        const { output } = await this.getent.run(['passwd', String(uid)], call);
        entry.name = userInPasswd(output, uid)?.name ?? entry.name;
      });
    }
    return entry.name;
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    await this.getent.endAll();
  }
}

function readPasswd(hostRoot: string): string {
  try {
    return readFileSync(hostPath(hostRoot, 'etc/passwd'), 'utf8');
  } catch {
    return '';
  }
}
