import type { CallOptions, Endpoint } from '../../../../common/clients/http-json.js';
import { type KubernetesObject, listKubernetes } from '../../../../common/clients/kubernetes.js';
import { findKueueApi } from '../../../../common/clients/kueue.js';
import { messageOf } from '../../../../common/errors.js';
import type { Trouble } from '../runtime.js';

/** Their pods have no Workload of the controller's, and carry any queue as a label. */
const NO_JOBS = new Set(['Node', 'DaemonSet', 'ReplicaSet', 'StatefulSet']);

export interface JobReference {
  namespace: string;
  uid: string;
}

interface Workload extends KubernetesObject {
  spec?: { queueName?: string };
}

/** The object for which Kueue would have made a pod's Workload. */
export function jobOf({ metadata }: KubernetesObject): JobReference | undefined {
  const { namespace = '', labels = {}, ownerReferences = [] } = metadata;
  const controller = ownerReferences.find(({ controller, kind }) => controller && !NO_JOBS.has(kind));
  const uid = labels['jobset.sigs.k8s.io/jobset-uid'] ?? controller?.uid;
  return uid ? { namespace, uid } : undefined;
}

/** Before 0.17 Kueue does not tell a job's pods their queue, so it is read from the job's Workload, once. */
export class KueueQueues {
  /** By the job's UID. Undefined for a job that is not Kueue's. */
  private queues = new Map<string, string | undefined>();

  of(job: JobReference | undefined): string | undefined {
    return job && this.queues.get(job.uid);
  }

  async read(endpoint: Endpoint, jobs: JobReference[], options: CallOptions): Promise<Trouble[]> {
    this.queues = new Map([...this.queues].filter(([uid]) => jobs.some((job) => job.uid === uid)));
    const unknown = new Map(
      jobs.filter(({ uid }) => !this.queues.has(uid)).map(({ uid, namespace }) => [uid, namespace]),
    );
    if (unknown.size === 0) return [];
    try {
      const api = await findKueueApi(endpoint, options);
      for (const [uid, namespace] of unknown) {
        let queue: string | undefined;
        if (api) {
          const path = `${api}/namespaces/${encodeURIComponent(namespace)}/workloads`;
          const query = { labelSelector: `kueue.x-k8s.io/job-uid=${uid}`, resourceVersion: '0' };
          await listKubernetes<Workload>(endpoint, { path, query }, ({ spec }) => (queue = spec?.queueName), options);
        }
        this.queues.set(uid, queue);
      }
      return [];
    } catch (error) {
      const message = `cannot list Kueue's Workloads, so some pods may lack their queue: ${messageOf(error)}`;
      return [{ message, remedy: 'let the agent list workloads', advisory: true }];
    }
  }
}
