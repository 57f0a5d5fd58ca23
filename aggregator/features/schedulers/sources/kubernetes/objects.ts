import {
  type KubernetesObject,
  parseQuantity,
  podRequest,
  type PodResourcesSpec,
} from '../../../../../common/clients/kubernetes.js';
import { vendorOfKubernetesResource } from '../../../../../common/vendors.js';
import { DeviceAsk, QueueRecord } from '../../../../../proto/generated/poolstat/v1/schedulers.js';
import { sumOf } from '../../latency.js';
import { shareOf } from '../queue-share.js';

/** Whole devices. MIG instances and vNPUs have longer names. */
export const DEVICE_RESOURCE = /^(?:nvidia\.com\/gpu|huawei\.com\/(?:npu|Ascend(\d+[A-Z]?)))$/;

type Quantities = Record<string, string | number>;
type Conditions = { type: string; status: string; reason?: string; message?: string; lastTransitionTime?: string }[];

export interface RawPod extends KubernetesObject {
  spec?: PodResourcesSpec & {
    schedulerName?: string;
    nodeName?: string;
    nodeSelector?: Record<string, string>;
    schedulingGates?: unknown[];
  };
  status?: { phase?: string; conditions?: Conditions };
}

export interface RawPodGroup extends KubernetesObject {
  spec?: { queue?: string; minMember?: number; minResources?: Quantities };
  status?: { phase?: string; conditions?: Conditions };
}

export interface RawQueue extends KubernetesObject {
  spec?: { deserved?: Quantities };
  status?: { allocated?: Quantities };
}

export interface RawNode extends KubernetesObject {
  spec?: { unschedulable?: boolean };
  status?: { capacity?: Quantities; allocatable?: Quantities; conditions?: Conditions };
}

interface Identity {
  /** The end of its UID. */
  id: string;
  name: string;
  namespace: string;
  owner: string;
  createdMs: number | undefined;
  /** What made it, or the object itself. */
  controller: { id: string; kind: string; name: string };
}

export interface Pod extends Identity {
  /** Empty for a static pod, which no scheduler places. */
  schedulerName: string;
  group: string;
  node: string;
  scheduledMs: number | undefined;
  finished: boolean;
  gated: boolean;
  reason: string;
  ask: DeviceAsk | undefined;
  /** The scheduler of which it is a ready replica. */
  replicaOf: string | undefined;
}

export interface PodGroup extends Identity {
  queue: string;
  minMember: number;
  phase: string;
  reason: string;
  /** From its minimum resources, for the time before it has pods. */
  ask: DeviceAsk | undefined;
}

export interface Node {
  name: string;
  capacity: number;
  allocatable: number;
  inService: boolean;
}

const timeOf = (text: string | undefined): number | undefined => Date.parse(text ?? '') || undefined;
const shortId = (uid: string): string => uid.slice(-12);
const conditionOf = (conditions: Conditions | undefined, type: string): Conditions[number] | undefined =>
  conditions?.find((condition) => condition.type === type);

function amountsOf(quantities: Quantities = {}): Map<string, number> {
  return new Map(
    Object.entries(quantities).map(([resource, amount]) => [resource, parseQuantity(String(amount)) ?? 0]),
  );
}

function identityOf({ metadata }: KubernetesObject, kind: string, ownerLabel: string): Identity {
  const { uid, name, namespace = '', ownerReferences = [], labels = {} } = metadata;
  const controller = ownerReferences.find((owner) => owner.controller) ?? ownerReferences[0] ?? { uid, kind, name };
  return {
    id: shortId(uid),
    name,
    namespace,
    owner: Object.hasOwn(labels, ownerLabel) ? labels[ownerLabel]! : '',
    createdMs: timeOf(metadata.creationTimestamp),
    controller: { id: shortId(controller.uid), kind: controller.kind, name: controller.name },
  };
}

function askOf(resources: string[], amountOf: (resource: string) => number, model?: string): DeviceAsk | undefined {
  const resource = resources.find((name) => DEVICE_RESOURCE.test(name) && amountOf(name) > 0);
  if (resource === undefined) return undefined;
  return DeviceAsk.create({
    parts: 1,
    devicesEach: Math.ceil(amountOf(resource)),
    vendor: vendorOfKubernetesResource(resource),
    model: DEVICE_RESOURCE.exec(resource)?.[1] ?? model,
  });
}

export function reducePod(raw: RawPod, ownerLabel: string): Pod {
  const { metadata, spec = {}, status = {} } = raw;
  const { labels = {}, annotations = {} } = metadata;
  const scheduled = conditionOf(status.conditions, 'PodScheduled');
  const containers = [...(spec.containers ?? []), ...(spec.initContainers ?? [])];
  const resources = containers.flatMap((container) => Object.keys(container.resources?.requests ?? {}));
  const isReady = conditionOf(status.conditions, 'Ready')?.status === 'True';
  return {
    ...identityOf(raw, 'Pod', ownerLabel),
    schedulerName: annotations['kubernetes.io/config.mirror'] ? '' : (spec.schedulerName ?? 'default-scheduler'),
    group: annotations['scheduling.k8s.io/group-name'] ?? '',
    node: spec.nodeName ?? '',
    scheduledMs: scheduled?.status === 'True' ? timeOf(scheduled.lastTransitionTime) : undefined,
    finished: status.phase === 'Succeeded' || status.phase === 'Failed',
    gated: Boolean(spec.schedulingGates?.length),
    reason: scheduled?.status === 'False' ? (scheduled.message ?? scheduled.reason ?? '') : '',
    ask: askOf(resources, (resource) => podRequest(spec, resource), spec.nodeSelector?.['nvidia.com/gpu.product']),
    replicaOf: isReady ? [labels.app, labels.component].find((name) => name?.endsWith('-scheduler')) : undefined,
  };
}

export function reducePodGroup(raw: RawPodGroup, ownerLabel: string): PodGroup {
  const { spec = {}, status = {} } = raw;
  const minMember = Math.max(1, spec.minMember ?? 1);
  const amounts = amountsOf(spec.minResources);
  const ask = askOf([...amounts.keys()], (resource) => amounts.get(resource)!);
  if (ask) {
    // How the total is divided is not said: evenly where it can be, else in the way that is easiest to place.
    ask.parts = ask.devicesEach % minMember === 0 ? minMember : ask.devicesEach;
    ask.devicesEach /= ask.parts;
  }
  const unschedulable = conditionOf(status.conditions, 'Unschedulable');
  return {
    ...identityOf(raw, 'PodGroup', ownerLabel),
    queue: spec.queue || 'default',
    minMember,
    phase: status.phase || 'Pending',
    reason: unschedulable?.status === 'True' ? (unschedulable.message ?? unschedulable.reason ?? '') : '',
    ask,
  };
}

export function reduceQueue({ metadata, spec, status }: RawQueue): QueueRecord {
  const share = shareOf(amountsOf(status?.allocated), amountsOf(spec?.deserved), DEVICE_RESOURCE);
  return QueueRecord.create({ name: metadata.name, ...share });
}

export function reduceNode({ metadata, spec, status }: RawNode): Node {
  const devicesIn = (quantities: Quantities | undefined): number =>
    sumOf([...amountsOf(quantities)].map(([resource, amount]) => (DEVICE_RESOURCE.test(resource) ? amount : 0)));
  return {
    name: metadata.name,
    capacity: devicesIn(status?.capacity),
    allocatable: devicesIn(status?.allocatable),
    inService: !spec?.unschedulable && conditionOf(status?.conditions, 'Ready')?.status === 'True',
  };
}
