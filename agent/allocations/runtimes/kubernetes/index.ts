import type { Resources } from '../../../../proto/generated/poolstat/v1/report.js';
import type { CgroupSettings } from '../../cgroup-files.js';
import type { Cgroup } from '../../cgroups.js';
import type { MatchSegment } from '../../place.js';
import type { Runtime } from '../runtime.js';
import { KubernetesConnection } from './connection.js';

/** A UID, with _ for - under the systemd driver, or a static pod's hash. The colon form adds the container. */
const POD = /(?:^|-)pod([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})(?:\.slice)?(?::([\w-]+):(\w+))?$/;
const CONTAINER = /^(?:([\w-]+)[-_])?([0-9a-f]{64}|[0-9a-f]{32})(?:\.scope)?$/;

const match: MatchSegment = ({ name, outer }) => {
  const pod = POD.exec(name.replaceAll('\\x2d', '-'));
  if (pod) return { id: pod[1]!.replaceAll('_', '-'), task: pod[3] };
  if (outer?.runtime !== 'kubernetes' || outer.task !== undefined) return undefined;
  const container = CONTAINER.exec(name);
  // CRI-O's monitor counts for the pod, but is no container.
  return container && !container[1]?.endsWith('conmon') ? { id: outer.id, task: container[2] } : undefined;
};

/** The kubelet turns a pod's CPU request into shares, and those into a weight in steps of about 26 millicores. */
function requestedCores({ cpuShares, cpuWeight }: CgroupSettings): number | undefined {
  if (cpuWeight === 1) return 0;
  const shares = cpuWeight === undefined ? cpuShares : 2 + ((cpuWeight - 0.5) * 262_142) / 9999;
  if (shares === undefined) return undefined;
  return shares <= 2 ? 0 : Math.ceil((shares * 1000) / 1024) / 1000;
}

/** Only a Guaranteed pod's memory request can be seen, as it equals its limit. */
function reservedBy({ folder, settings }: Cgroup): Resources {
  if (folder.path.includes('besteffort')) return { cpuCores: 0, memoryBytes: 0 };
  if (folder.path.includes('burstable')) return { cpuCores: requestedCores(settings) };
  return { cpuCores: settings.quotaCores ?? requestedCores(settings), memoryBytes: settings.memoryLimitBytes };
}

export const kubernetes: Runtime = {
  name: 'kubernetes',
  match,
  isScheduler: true,
  reservedBy,
  connect: (host) => new KubernetesConnection(host),
};
