import { FULL_REFRESH_EVERY, type Found } from '../runtime.js';

/** What a job at work uses at the least. */
const WORKING_CORES = 0.25;

/** Decides when one job may have been suspended or resumed, so that the controller is not asked about every job. */
export class SuspensionWatch {
  private wasWorking = false;
  private idleRefreshes = 0;

  /** Called at each periodic refresh. */
  shouldAsk({ cgroups }: Found, isSuspended: boolean): boolean {
    const cores = Math.max(...cgroups.map(({ usage }) => usage.cpuCores ?? 0));
    const { wasWorking } = this;
    this.wasWorking = cores >= WORKING_CORES;
    if (isSuspended || cgroups.some((cgroup) => cgroup.isStopped())) return true;
    if (this.wasWorking) return false;
    // An allocation with no running step can be suspended without a trace on the node.
    return wasWorking || ++this.idleRefreshes % FULL_REFRESH_EVERY === 0;
  }
}
