import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { type Endpoint, getJson } from '../../../../common/clients/http-json.js';
import { listKubernetes } from '../../../../common/clients/kubernetes.js';
import { inClusterEndpoint, kubeconfigEndpoint } from '../../../../common/clients/kubernetes-config.js';
import { errnoOf, messageOf } from '../../../../common/errors.js';
import type { Resources, SchedulingFacts } from '../../../../proto/generated/poolstat/v1/report.js';
import { isAbsence } from '../../../host/kernel-files.js';
import type { CgroupSettings } from '../../cgroup-files.js';
import type { Cgroup } from '../../cgroups.js';
import type { MatchSegment } from '../../place.js';
import {
  type Connection,
  type Description,
  type Found,
  FULL_REFRESH_EVERY,
  type Runtime,
  type RuntimeHost,
  type Trouble,
} from '../runtime.js';
import { readPodDevices } from './kubelet.js';
import { cgroupIdOf, describeNode, describePod, type Node, type Pod, type PodDescription } from './objects.js';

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

const API_REMEDY = 'give --kubeconfig, or run as a pod, with the right to list pods and get nodes';

/** What each of the three sources last said about a pod. */
interface Known {
  logs?: Description;
  api?: PodDescription;
  devices?: Description['devices'];
  tasks: string[];
}

class KubernetesConnection implements Connection {
  private pods = new Map<string, Known>();
  private containerNames = new Map<string, string>();
  private node: Partial<SchedulingFacts> | undefined;
  private periodicRefreshes = 0;
  private readonly kubeletDir: string;

  constructor(private readonly host: RuntimeHost) {
    this.kubeletDir = host.settings.kubeletDir ?? join(host.hostRoot, 'var/lib/kubelet');
  }

  isPresent(): boolean {
    return (
      this.host.settings.kubeconfig !== undefined || existsSync(join(this.kubeletDir, 'pod-resources/kubelet.sock'))
    );
  }

  async refresh(found: readonly Found[], isPeriodic: boolean): Promise<Trouble[]> {
    const tasksOf = ({ cgroups }: Found): string[] => cgroups.flatMap(({ folder }) => folder.place.task ?? []);
    this.pods = new Map(found.map((pod) => [pod.id, { ...this.pods.get(pod.id), tasks: tasksOf(pod) }]));
    const isFull = isPeriodic && this.periodicRefreshes++ % FULL_REFRESH_EVERY === 0;
    const troubles: Trouble[] = [];
    const attempt = (work: Promise<void>, remedy: string): Promise<unknown> =>
      work.catch((error: unknown) => troubles.push({ message: messageOf(error), remedy }));

    await attempt(this.readLogNames(), 'let the agent read /var/log/pods and /var/log/containers');
    const asking = attempt(this.askApi(isPeriodic, isFull, troubles), API_REMEDY);
    // The kubelet knows pods by name only.
    if ([...this.pods.values()].some(({ logs, api }) => !logs && !api)) await asking;
    if (!isPeriodic || isFull || [...this.pods.values()].some(({ devices }) => !devices)) {
      await attempt(this.readDevices(), "run the agent as root, and give the kubelet's folder with --kubelet-dir");
    }
    await asking;
    return troubles;
  }

  describe(id: string): Description | undefined {
    const pod = this.pods.get(id);
    if (!pod) return undefined;
    const taskNames = new Map<string, string>();
    for (const task of pod.tasks) {
      const name = this.containerNames.get(task) ?? pod.api?.taskNames?.get(task);
      if (name !== undefined) taskNames.set(task, name);
    }
    const unnamed = pod.tasks.filter((task) => !taskNames.has(task));
    if (unnamed.length === 1 && taskNames.size > 0) taskNames.set(unnamed[0]!, 'sandbox');

    // Under Volcano, Ascend's plugin gives other chips than the kubelet chose. A pod can write the annotation
    // itself, so it may say only which chips, never how many.
    const others = pod.devices?.filter(({ id: device }) => !/^(Ascend|npu-)/.test(device)) ?? [];
    const real = pod.api?.realAscendIds ?? [];
    const isSwapped = real.length > 0 && others.length + real.length === pod.devices?.length;
    const devices = isSwapped ? [...others, ...real.map((device) => ({ id: device }))] : pod.devices;
    return { ...pod.logs, ...pod.api, taskNames, devices };
  }

  scheduling(): Partial<SchedulingFacts> | undefined {
    return this.node;
  }

  /** The kubelet's log folders name every pod and container, and need no credentials. */
  private async readLogNames(): Promise<void> {
    const list = (folder: string): Promise<string[]> =>
      readdir(join(this.host.hostRoot, 'var/log', folder)).catch((error: unknown) => {
        if (isAbsence(error)) return [];
        throw error;
      });
    for (const entry of await list('pods')) {
      const [namespace, name, uid = ''] = entry.split('_');
      const pod = this.pods.get(uid);
      if (pod) pod.logs = { namespace, name };
    }
    const links = (await list('containers')).map((entry) => /_([^_]+)-([0-9a-f]{32,64})\.log$/.exec(entry));
    this.containerNames = new Map(links.flatMap((link) => (link ? [[link[2]!, link[1]!]] : [])));
  }

  private async readDevices(): Promise<void> {
    if (this.pods.size === 0) return;
    const claimsOf = await readPodDevices(this.kubeletDir, this.host.signal);
    for (const [uid, pod] of this.pods) {
      const { namespace, name } = { ...pod.logs, ...pod.api };
      pod.devices = claimsOf({ uid, namespace, name }) ?? pod.devices;
    }
  }

  private async findEndpoint(): Promise<Endpoint | undefined> {
    const { settings, environment, isLocal } = this.host;
    const path =
      settings.kubeconfig ?? (isLocal ? environment.KUBECONFIG?.split(delimiter).find(existsSync) : undefined);
    if (path !== undefined) return kubeconfigEndpoint(path);
    return isLocal ? inClusterEndpoint(environment) : undefined;
  }

  private async askApi(isPeriodic: boolean, isFull: boolean, troubles: Trouble[]): Promise<void> {
    const endpoint = await this.findEndpoint();
    if (!endpoint) {
      const message =
        'there are no credentials for the API, so labels, jobs and cordons are unknown, and requests are estimated';
      return void troubles.push({ message, remedy: API_REMEDY, advisory: true });
    }
    const { settings, nodeName, signal } = this.host;
    const name = settings.kubernetesNode ?? nodeName.toLowerCase();
    if (this.pods.size > 0 && (isFull || [...this.pods.values()].some(({ api }) => !api))) {
      // Version 0 is answered from the API server's cache, which has an index by node.
      const pods = { path: '/api/v1/pods', query: { fieldSelector: `spec.nodeName=${name}`, resourceVersion: '0' } };
      const keep = (pod: Pod): void => {
        const known = this.pods.get(cgroupIdOf(pod));
        if (known) known.api = describePod(pod);
      };
      await listKubernetes(endpoint, pods, keep, { signal });
    }
    if (!isPeriodic && this.node) return;
    try {
      const path = `/api/v1/nodes/${encodeURIComponent(name)}?resourceVersion=0`;
      this.node = describeNode((await getJson<Node>(endpoint, path, { signal })).body);
    } catch (error) {
      if (errnoOf(error) !== 'not-found') throw error;
      troubles.push({
        message: `Kubernetes has no node named ${name}`,
        remedy: 'give its name with --kubernetes-node',
      });
    }
  }
}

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
