import { countAfter, describeReadFailure, type HeldFile, KernelFiles } from '../../host/kernel-files.js';
import { KernelLog } from '../../host/kernel-log.js';
import type { CgroupLayout } from '../cgroup-layout.js';
import type { Folder } from '../cgroup-tree.js';

/** The line that the kernel logs for each kill, since Linux 4.19. */
const LOG_MARK = 'oom-kill:';

export interface LoggedKill {
  /** The cgroup of the process that was killed. */
  path: string;
  /** False when the host itself had run out. */
  isCgroupLimit: boolean;
}

export function parseKill(message: string): LoggedKill | undefined {
  const [, constraint, path] = /^oom-kill:constraint=(\w+),.*?,task_memcg=(\/.*?),task=/.exec(message) ?? [];
  return path === undefined ? undefined : { path, isCgroupLimit: constraint === 'CONSTRAINT_MEMCG' };
}

/** One allocation's kills. The cgroups' counters and the log each miss some, so the greater count stands. */
export class KillCount {
  /** By cgroup. One that has gone keeps its last count. */
  private readonly counted = new Map<Folder, number>();
  private logged = 0;
  private isKnown = false;
  /** Its outermost cgroups. */
  folders: readonly Folder[] = [];

  get total(): number | undefined {
    return this.isKnown ? Math.max(this.logged, this.inCgroups()) : undefined;
  }

  takeCounter(folder: Folder, count: number | undefined): void {
    this.isKnown ||= count !== undefined;
    if (count) this.counted.set(folder, count);
  }

  /** What the counters show now happened before the log was followed. */
  startLogHere(): void {
    this.logged = this.inCgroups();
  }

  /** Says whether the kill was this allocation's. */
  takeLogged(kill: LoggedKill): boolean {
    // The log gives paths from the machine's root, which a cgroup namespace hides from the agent.
    if (!this.folders.some(({ path }) => `${kill.path}/`.includes(`${path}/`))) return false;
    this.logged++;
    return (this.isKnown = true);
  }

  private inCgroups(): number {
    return this.counted.size === 0 ? 0 : [...this.counted.values()].reduce((sum, count) => sum + count);
  }
}

export interface OomHost {
  layout: CgroupLayout;
  procRoot: string;
  /** False for a copied tree. */
  isLocal: boolean;
  kernelLog: string | undefined;
}

/** Reads the kills that the cgroups count, and those in the kernel's log, which outlasts a cgroup. */
export class OomKills {
  private readonly files = new KernelFiles(1);
  private readonly vmstat: HeldFile | undefined;
  private hostTotal: number | undefined;
  private log: KernelLog | undefined;
  /** Why the log is not followed. The cgroups and the runtimes remain. */
  readonly logFailure: string | undefined;

  constructor(private readonly host: OomHost) {
    this.vmstat = host.isLocal ? this.files.hold(`${host.procRoot}/vmstat`, 'table') : undefined;
    try {
      this.log = host.kernelLog === undefined ? undefined : new KernelLog(host.kernelLog, LOG_MARK);
    } catch (error) {
      this.logFailure = `${describeReadFailure(host.kernelLog!, error)}, so an OOM kill that ends an allocation may be missed`;
    }
    // Its past is of cgroups whose names may have been used again since.
    this.killedSinceLastRead();
  }

  /** False when the kernel has killed nothing since the last call, so that nothing more need be read. */
  mayHaveRisen(): boolean {
    const before = this.hostTotal;
    this.hostTotal = countAfter(this.vmstat?.read(), 'oom_kill ');
    return this.hostTotal === undefined || this.hostTotal !== before;
  }

  readCounters(count: KillCount): void {
    const { memory } = this.host.layout;
    if (!memory) return;
    // v2 counts a kill in every cgroup above the process's, and v1 only in its own.
    const name = memory.version === 2 ? 'memory.events' : 'memory.oom_control';
    const read = (folder: Folder): void => {
      const text = this.files.read(`${memory.folder}${folder.path}/${name}`, 'record');
      count.takeCounter(folder, countAfter(text, 'oom_kill '));
      if (memory.version === 1) folder.children.forEach(read);
    };
    count.folders.forEach(read);
  }

  killedSinceLastRead(): LoggedKill[] {
    try {
      return this.log?.readNew().flatMap(({ message }) => parseKill(message) ?? []) ?? [];
    } catch {
      return [];
    }
  }

  close(): void {
    this.vmstat?.close();
    this.log?.close();
    this.log = undefined;
  }
}
