import {
  type KubernetesObject,
  parseQuantity,
  podRequest,
  type PodResourcesSpec,
} from '../../../../common/clients/kubernetes.js';
import type { SchedulingFacts } from '../../../../proto/generated/poolstat/v1/report.js';
import type { Description } from '../runtime.js';

type ContainerStatuses = { name: string; containerID?: string }[];

export interface Pod extends KubernetesObject {
  spec: PodResourcesSpec;
  status?: {
    phase?: string;
    startTime?: string;
    containerStatuses?: ContainerStatuses;
    initContainerStatuses?: ContainerStatuses;
  };
}

export interface Node extends KubernetesObject {
  spec?: { unschedulable?: boolean };
  status?: { allocatable?: Record<string, string> };
}

export interface PodDescription extends Description {
  realAscendIds: string[];
}

const QUEUE_KEYS = [
  'scheduling.volcano.sh/queue-name',
  'volcano.sh/queue-name',
  'kueue.x-k8s.io/queue-name',
  'kai.scheduler/queue',
  'yunikorn.apache.org/queue',
];

/** A static pod's cgroup bears a hash, which its mirror in the API has as an annotation. */
export function cgroupIdOf({ metadata }: Pod): string {
  const hash = metadata.annotations?.['kubernetes.io/config.mirror'];
  // Any pod can carry the annotation, but cannot so pass for another ordinary pod.
  const isMirror = /^[0-9a-f]{32}$/.test(hash ?? '') && metadata.ownerReferences?.some(({ kind }) => kind === 'Node');
  return isMirror ? hash! : metadata.uid;
}

/** The controller that made the pod, or the pod itself. A Deployment's ReplicaSets are named after it. */
function jobOf({ metadata }: Pod): { kind: string; name: string } {
  const controller = metadata.ownerReferences?.find((owner) => owner.controller && owner.kind !== 'Node');
  const suffix = `-${metadata.labels?.['pod-template-hash']}`;
  if (controller?.kind === 'ReplicaSet' && controller.name.endsWith(suffix)) {
    return { kind: 'Deployment', name: controller.name.slice(0, -suffix.length) };
  }
  return controller ?? { kind: 'Pod', name: metadata.name };
}

export function describePod(pod: Pod): PodDescription {
  const { metadata, spec, status = {} } = pod;
  const { labels = {}, annotations = {} } = metadata;
  const job = jobOf(pod);
  const containers = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
  return {
    name: metadata.name,
    namespace: metadata.namespace,
    jobId: `${job.kind}/${job.name}`,
    jobName: job.name,
    queue: QUEUE_KEYS.map((key) => annotations[key] ?? labels[key]).find(Boolean),
    labels,
    reserved: {
      cpuCores: podRequest(spec, 'cpu'),
      memoryBytes: podRequest(spec, 'memory'),
      diskBytes: podRequest(spec, 'ephemeral-storage'),
    },
    startedMs: Date.parse(status.startTime ?? '') || undefined,
    taskNames: new Map(containers.map(({ name, containerID = '' }) => [containerID.replace(/^.*\/\//, ''), name])),
    ended: status.phase === 'Succeeded' || status.phase === 'Failed',
    realAscendIds: [...new Set(annotations['huawei.com/AscendReal']?.match(/(Ascend\w+|npu)-[\w.-]+/g))],
  };
}

export function describeNode({ spec, status }: Node): Partial<SchedulingFacts> {
  const amount = (resource: string): number | undefined => parseQuantity(status?.allocatable?.[resource]);
  return {
    schedulable: { cpuCores: amount('cpu'), memoryBytes: amount('memory'), diskBytes: amount('ephemeral-storage') },
    unschedulableReason: spec?.unschedulable ? 'cordoned' : '',
  };
}
