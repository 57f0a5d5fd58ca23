import { setMaxListeners } from 'node:events';
import type { Endpoint } from '../../../../../common/clients/http-json.js';
import { inClusterEndpoint, kubeconfigEndpoint } from '../../../../../common/clients/kubernetes-config.js';
import { invalid } from '../../../../../common/errors.js';
import type { Observation, Source } from '../source.js';
import { type Cluster, observePodGroups, observePods } from './cluster.js';
import { Mirror } from './mirror.js';
import { type RawPod, type RawPodGroup, reduceNode, reducePod, reducePodGroup, reduceQueue } from './objects.js';

export const IN_CLUSTER = 'in-cluster';
const VOLCANO_API = '/apis/scheduling.volcano.sh/v1beta1';

interface Options {
  /** A file, or IN_CLUSTER. */
  kubeconfig: string;
  isVolcano: boolean;
  /** What its pods have in spec.schedulerName. */
  schedulerName: string | undefined;
  ownerLabel: string;
}

async function endpointOf(kubeconfig: string): Promise<Endpoint> {
  const endpoint = kubeconfig === IN_CLUSTER ? inClusterEndpoint() : await kubeconfigEndpoint(kubeconfig);
  if (!endpoint)
    throw invalid(`kubeconfig is ${IN_CLUSTER}, but the aggregator is not in a pod with a service account`);
  return endpoint;
}

function follow(endpoint: Endpoint, options: Options, signal: AbortSignal): () => Promise<Observation> {
  const { ownerLabel, schedulerName } = options;
  const pods = new Mirror(endpoint, '/api/v1/pods', (pod: RawPod) => reducePod(pod, ownerLabel), signal);
  const nodes = new Mirror(endpoint, '/api/v1/nodes', reduceNode, signal);
  const cluster = async (): Promise<Cluster> => ({ nodes: (await nodes.read()).live, pods: await pods.read() });
  if (!options.isVolcano) return async () => observePods(await cluster(), schedulerName ?? 'default-scheduler');

  const groups = new Mirror(
    endpoint,
    `${VOLCANO_API}/podgroups`,
    (raw: RawPodGroup) => reducePodGroup(raw, ownerLabel),
    signal,
  );
  const queues = new Mirror(endpoint, `${VOLCANO_API}/queues`, reduceQueue, signal);
  return async () =>
    observePodGroups(await cluster(), await groups.read(), (await queues.read()).live, schedulerName ?? 'volcano');
}

/** Watches the cluster from its first read until it rests. */
export function kubernetesSource(options: Options): Source {
  let watching: { ending: AbortController; observe: () => Promise<Observation> } | undefined;
  return {
    name: 'the Kubernetes API',
    listsObjects: true,
    isScheduler: false,
    async read(signal) {
      if (!watching) {
        const endpoint = await endpointOf(options.kubeconfig);
        signal.throwIfAborted();
        const ending = new AbortController();
        setMaxListeners(0, ending.signal);
        watching ??= { ending, observe: follow(endpoint, options, ending.signal) };
      }
      return watching.observe();
    },
    rest() {
      watching?.ending.abort();
      watching = undefined;
    },
  };
}
