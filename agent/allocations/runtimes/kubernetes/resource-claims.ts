import { type CallOptions, type Endpoint, getJson } from '../../../../common/clients/http-json.js';
import { inAnyVersion, listKubernetes } from '../../../../common/clients/kubernetes.js';
import {
  type ClaimResult,
  deviceKey,
  DRA_APIS,
  type PublishedDevice,
  publishedDevices,
  type ResourceSlice,
} from '../../../../common/clients/kubernetes-devices.js';
import { messageOf } from '../../../../common/errors.js';
import type { Trouble } from '../runtime.js';
import type { ClaimedDevice } from './grants.js';

const REMEDY = 'let the agent get resourceclaims and list resourceslices';

export interface ClaimingPod {
  uid: string;
  namespace: string;
  /** From its spec and status. */
  claimNames: string[];
  /** From the kubelet, which before 1.34 tells of none by default. */
  listed: ClaimedDevice[];
  /** A device plugin gave it its accelerators, so its claims are for something else, such as an NVLink domain. */
  hasPluginDevices: boolean;
}

interface ResourceClaim {
  status?: { allocation?: { devices?: { results?: ClaimResult[] } } };
}

/** What the API adds to the kubelet's word on dynamic resource allocation. A host without claims asks nothing. */
export class ResourceClaims {
  published = new Map<string, PublishedDevice>();
  /** By the pod's UID and the claim's name. A claim cannot change while a pod has it, so it is read once. */
  private results = new Map<string, Map<string, ClaimResult[]>>();

  devicesOf({ uid, listed }: Pick<ClaimingPod, 'uid' | 'listed'>): ClaimedDevice[] {
    const read = this.results.get(uid) ?? new Map<string, ClaimResult[]>();
    const fromApi = [...read].flatMap(([claimName, results]) =>
      results.map((result) => ({ ...result, claimName, isFromApi: true })),
    );
    const all = [...fromApi, ...listed.filter(({ claimName }) => !read.has(claimName))];
    // The kubelet repeats a claim for each container that uses it.
    return [...new Map(all.map((one) => [`${one.claimName} ${deviceKey(one)} ${one.shareID}`, one])).values()];
  }

  async read(endpoint: Endpoint, node: string, pods: ClaimingPod[], options: CallOptions): Promise<Trouble[]> {
    this.results = new Map(pods.map(({ uid }) => [uid, this.results.get(uid) ?? new Map<string, ClaimResult[]>()]));
    const troubles = new Map<boolean, Trouble>();
    for (const pod of pods) {
      const listedNames = pod.listed.map(({ claimName }) => claimName);
      for (const name of new Set([...pod.claimNames, ...listedNames])) {
        await this.readClaim(endpoint, pod, name, options).catch((error: unknown) => {
          // Where the kubelet names the devices, only their details are missing.
          const advisory = listedNames.includes(name) || pod.hasPluginDevices;
          const message = `cannot read a pod's ResourceClaim: ${messageOf(error)}`;
          troubles.set(advisory, { message, remedy: REMEDY, advisory, needsDevices: true });
        });
      }
    }
    if (pods.some((pod) => this.devicesOf(pod).some((device) => !this.published.has(deviceKey(device))))) {
      await this.readSlices(endpoint, node, options).catch((error: unknown) =>
        troubles.set(true, {
          message: `cannot list ResourceSlices: ${messageOf(error)}`,
          remedy: REMEDY,
          advisory: true,
        }),
      );
    }
    return [...troubles.values()];
  }

  private async readClaim(endpoint: Endpoint, pod: ClaimingPod, name: string, options: CallOptions): Promise<void> {
    const read = this.results.get(pod.uid)!;
    if (read.has(name)) return;
    const path = `namespaces/${encodeURIComponent(pod.namespace)}/resourceclaims/${encodeURIComponent(name)}`;
    const answer = await inAnyVersion(DRA_APIS, (api) => getJson<ResourceClaim>(endpoint, `${api}/${path}`, options));
    const results = answer?.body.status?.allocation?.devices?.results;
    if (!answer?.body.status?.allocation) throw new Error(`${pod.namespace}/${name} is gone, or was given nothing`);
    read.set(name, results ?? []);
  }

  private async readSlices(endpoint: Endpoint, node: string, options: CallOptions): Promise<void> {
    const query = { fieldSelector: `spec.nodeName=${node}`, resourceVersion: '0' };
    const published: [string, PublishedDevice][] = [];
    const keep = (slice: ResourceSlice): void => void published.push(...publishedDevices(slice));
    await inAnyVersion(DRA_APIS, (api) =>
      listKubernetes(endpoint, { path: `${api}/resourceslices`, query }, keep, options),
    );
    // A driver withdraws its slices while it restarts.
    for (const [key, device] of published) this.published.set(key, device);
  }
}
