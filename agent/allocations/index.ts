import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../../common/errors.js';
import { SECOND_MS } from '../../common/units.js';
import { settlesWithin } from '../../common/wait.js';
import { KernelFiles } from '../host/kernel-files.js';
import type { AllocationSource, Check, SourceContext } from '../source.js';
import { describeLayout, findCgroupLayout } from './cgroup-layout.js';
import type { RuntimeLink } from './runtime-link.js';
import type { AllocationSettings } from './settings.js';
import { AllocationTracker } from './tracker.js';

export { allocationSettings } from './settings.js';

const CHECK_WAIT_MS = 12 * SECOND_MS;
/** Where the cgroups are is looked up again after a failure, and at one sample in this many. */
const CHECK_LAYOUT_EVERY = 30;

export function createAllocationSource(
  context: SourceContext,
  settings: AllocationSettings,
  nowMs: () => number = () => performance.now(),
  environment: NodeJS.ProcessEnv = process.env,
): AllocationSource {
  let tracker = new AllocationTracker(context, settings, nowMs, environment);
  let readsUntilCheck = 0;
  if (tracker.oomKills.logFailure) context.log.warn(tracker.oomKills.logFailure);

  /** The tree may be mounted after the agent starts, or come back in another layout. */
  function followLayout(): void {
    const layout = findCgroupLayout(new KernelFiles(0), context.procRoot, context.sysRoot);
    if (Object.keys(layout).length === 0 || isDeepStrictEqual(layout, tracker.cgroups.layout)) return;
    void tracker.stop();
    tracker = new AllocationTracker(context, settings, nowMs, environment);
  }

  return {
    start: () => tracker.start(),
    async read(devices) {
      if (readsUntilCheck-- <= 0) {
        followLayout();
        readsUntilCheck = CHECK_LAYOUT_EVERY;
      }
      return tracker.read(devices).catch((error: unknown) => {
        readsUntilCheck = 0;
        throw error;
      });
    },
    locate: (pid) => tracker.locate(pid),
    stop: () => tracker.stop(),
  };
}

function checkRuntime(link: RuntimeLink): Check[] {
  const source = link.runtime.name;
  if (!link.isActive) return [{ source, outcome: 'absent', detail: 'no allocations, and no sign of it' }];
  const troubles = link.troubles(SECOND_MS);
  if (troubles.length === 0) return [{ source, outcome: 'ok', detail: `allocations: ${link.found.length}` }];
  return troubles.map(({ message, remedy }) => ({ source, outcome: 'warning', detail: message, remedy }));
}

function checkCgroups(tracker: AllocationTracker, { sysRoot }: SourceContext, startFailure: string | undefined): Check {
  const source = 'cgroups';
  const { cgroups } = tracker;
  const remedy = "in a container, mount the host's /sys and name it with --sys-root";
  const failure = startFailure ?? tracker.blindSpot() ?? cgroups.files.takeFailure();
  if (failure !== undefined)
    return { source, outcome: 'failed', detail: failure, remedy: `run the agent as root; ${remedy}` };
  if (Object.keys(cgroups.layout).length > 0) return { source, outcome: 'ok', detail: describeLayout(cgroups.layout) };
  return { source, outcome: 'absent', detail: `there are none under ${sysRoot}, so no allocation can be seen`, remedy };
}

function checkOomKills({ oomKills: { logFailure } }: AllocationTracker): Check[] {
  const remedy = 'run the agent as root, or in a container with /dev/kmsg and CAP_SYSLOG; or set --kernel-log off';
  return logFailure ? [{ source: 'oom-kills', outcome: 'warning', detail: logFailure, remedy }] : [];
}

export async function checkAllocations(context: SourceContext, settings: AllocationSettings): Promise<Check[]> {
  const tracker = new AllocationTracker(context, settings, () => performance.now(), process.env);
  let startFailure: string | undefined;
  const starting = tracker.start().catch((error: unknown) => (startFailure = messageOf(error)));
  await settlesWithin(starting, CHECK_WAIT_MS);
  const checks = [
    checkCgroups(tracker, context, startFailure),
    ...checkOomKills(tracker),
    ...[...tracker.links.values()].flatMap(checkRuntime),
  ];
  await tracker.stop();
  return checks;
}
