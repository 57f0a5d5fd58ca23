import type { Endpoint } from '../../../../../common/clients/http-json.js';
import type { KubernetesObject } from '../../../../../common/clients/kubernetes.js';
import type { Condition, KubernetesPod } from '../../../../../common/clients/kubernetes-pods.js';
import { findKueueApi } from '../../../../../common/clients/kueue.js';
import { errnoOf } from '../../../../../common/errors.js';
import { type Demand, demandOfPod } from './demands.js';
import { Mirror } from './mirror.js';
import { conditionOf, type Identity, identityOf } from './objects.js';

interface Template {
  spec?: KubernetesPod['spec'];
}

interface RawWorkload extends KubernetesObject {
  spec?: { queueName?: string; active?: boolean; podSets?: { count?: number; template?: Template }[] };
  status?: { conditions?: Condition[] };
}

/** Kueue's record of one job. */
export interface Workload extends Identity {
  queue: string;
  schedulerName: string;
  isSuspended: boolean;
  reason: string;
  podSets: { count: number; demand: Demand | undefined }[];
}

/** Kubernetes copies a limit to a missing request only as it makes the pod. */
function withRequests({ spec = {} }: Template): Template {
  type Containers = NonNullable<typeof spec.containers>;
  const filled = (containers: Containers = []): Containers =>
    containers.map(({ resources, ...rest }) => ({
      ...rest,
      resources: { requests: { ...resources?.limits, ...resources?.requests } },
    }));
  return { spec: { ...spec, containers: filled(spec.containers), initContainers: filled(spec.initContainers) } };
}

function reduceWorkload(raw: RawWorkload, ownerLabel: string): Workload {
  const { queueName = '', active = true, podSets = [] } = raw.spec ?? {};
  const holds = (type: string): boolean => conditionOf(raw.status?.conditions, type)?.status === 'True';
  const identity = identityOf(raw, 'Workload', ownerLabel);
  // Plain pods and a StatefulSet's wait as gated pods, and are counted as those.
  const hasGatedPods = ['Pod', 'StatefulSet', 'LeaderWorkerSet'].includes(identity.controller.kind);
  const isSuspended = active && !hasGatedPods && !holds('Admitted') && !holds('Finished');
  return {
    ...identity,
    queue: queueName,
    schedulerName: podSets[0]?.template?.spec?.schedulerName ?? 'default-scheduler',
    isSuspended,
    reason: conditionOf(raw.status?.conditions, 'QuotaReserved')?.message ?? '',
    podSets: isSuspended
      ? podSets.map(({ count = 1, template = {} }) => ({ count, demand: demandOfPod(withRequests(template)) }))
      : [],
  };
}

/** Kueue's Workloads, from when the cluster has it. */
export function followKueue(
  endpoint: Endpoint,
  ownerLabel: string,
  signal: AbortSignal,
): () => Promise<{ workloads: Workload[]; failure?: unknown }> {
  let mirror: Mirror<RawWorkload, Workload> | undefined;
  async function read(): Promise<Workload[]> {
    if (!mirror) {
      const api = await findKueueApi(endpoint, { signal });
      if (!api) return [];
      mirror ??= new Mirror(
        endpoint,
        `${api}/workloads`,
        (raw: RawWorkload) => reduceWorkload(raw, ownerLabel),
        signal,
      );
    }
    return (await mirror.read()).live;
  }
  return () =>
    read().then(
      (workloads) => ({ workloads }),
      (error: unknown) => ({ workloads: [], failure: errnoOf(error) === 'not-found' ? undefined : error }),
    );
}
