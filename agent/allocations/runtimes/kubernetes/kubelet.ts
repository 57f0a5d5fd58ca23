import { statSync } from 'node:fs';
import { isAbsolute, relative, resolve } from 'node:path';
import { messageOf } from '../../../../common/errors.js';
import { isAbsence } from '../../../host/kernel-files.js';
import { hostPath } from '../../host-files.js';
import type { RuntimeHost, Trouble } from '../runtime.js';
import { type Checkpoint, readCheckpoint } from './checkpoint.js';
import type { Grant, Offers } from './grants.js';
import { type Listing, listOffers, listPods } from './pod-resources.js';

const USUAL_FOLDER = '/var/lib/kubelet';
/** Those of k0s, MicroK8s, older k3s, RKE, Huawei's CCE, IBM Cloud and Tanzu. */
const OTHER_FOLDERS = [
  '/var/lib/k0s/kubelet',
  '/var/snap/microk8s/common/var/lib/kubelet',
  '/var/lib/rancher/k3s/agent/kubelet',
  '/opt/rke/var/lib/kubelet',
  '/mnt/paas/kubernetes/kubelet',
  '/var/data/kubelet',
  '/var/vcap/data/kubelet',
];
const SOCKET = 'pod-resources/kubelet.sock';
const CHECKPOINT = 'device-plugins/kubelet_internal_checkpoint';
const REMEDY = "run the agent as root, and give the kubelet's folder with --kubelet-dir";

type KubeletHost = Pick<RuntimeHost, 'hostRoot' | 'settings'>;

export interface PodName {
  uid: string;
  namespace?: string;
  name?: string;
}

/** What the kubelet says of one pod. The socket's part is missing where only the checkpoint has been read. */
export type PodRecord = Partial<Listing> & { grants: Grant[] };

/** A file that we may not look at counts, so that the attempt to read it says why. */
function mayExist(path: string): boolean {
  try {
    return Boolean(statSync(path, { throwIfNoEntry: false }));
  } catch (error) {
    return !isAbsence(error);
  }
}

/** Wherever its own folder is, the kubelet keeps the device plugins' files in the usual one. */
function find({ hostRoot, settings }: KubeletHost, file: string): string[] {
  const onHost = (folder: string): string => hostPath(hostRoot, folder, file);
  if (settings.kubeletDir === undefined)
    return [...new Set([USUAL_FOLDER, ...OTHER_FOLDERS].map(onHost))].filter(mayExist);

  // It may be given as the agent sees it, or as the host does.
  const given = resolve(settings.kubeletDir);
  const belowRoot = relative(hostRoot, given);
  const isBelowRoot = !belowRoot.startsWith('..') && !isAbsolute(belowRoot);
  const paths = isBelowRoot ? [onHost(belowRoot)] : [resolve(given, file), onHost(given)];
  return [...new Set(file === CHECKPOINT ? [...paths, onHost(USUAL_FOLDER)] : paths)].filter(mayExist);
}

export const findCheckpoints = (host: KubeletHost): string[] => find(host, CHECKPOINT);

/** Reads the kubelet's socket and its checkpoint. Each stands in for the other, and what they once said is kept. */
export class Kubelet {
  readonly offers: Offers = new Map();
  private records = new Map<string, PodRecord>();

  constructor(private readonly host: RuntimeHost) {}

  hasSocket(): boolean {
    return find(this.host, SOCKET).length > 0;
  }

  recordOf(uid: string): PodRecord | undefined {
    return this.records.get(uid);
  }

  async read(pods: PodName[]): Promise<Trouble[]> {
    const [sockets, files] = [find(this.host, SOCKET), findCheckpoints(this.host)];
    if (sockets.length + files.length === 0) {
      const message =
        "pods run here, but the kubelet's socket and checkpoint were not found, so their devices are unknown";
      return [{ message, remedy: REMEDY, needsDevices: true }];
    }
    const troubles: Trouble[] = [];
    const note = (path: string, error: unknown): undefined =>
      void troubles.push({
        message: `cannot read pods' devices from ${path}: ${messageOf(error)}`,
        remedy: REMEDY,
        needsDevices: true,
      });

    const answered = await this.askSockets(sockets, note);
    const checkpoints: Checkpoint[] = [];
    for (const file of files) {
      const checkpoint = await readCheckpoint(file).catch((error: unknown) => note(file, error));
      if (checkpoint) checkpoints.push(checkpoint);
    }
    // A kubelet that was here before may have left its checkpoint behind.
    const current = checkpoints.find(({ grants }) => pods.some(({ uid }) => grants.has(uid)));
    this.remember(pods, answered?.listings, current ?? checkpoints[0]);

    const lacksOffers = ({ resource }: Grant): boolean => !current?.offers.get(resource)?.length;
    if (answered && [...this.records.values()].some(({ grants }) => grants.some(lacksOffers))) {
      // Only shared devices need it, and their layers say so when it is missing.
      this.keepOffers(await listOffers(answered.socket, this.host.signal).catch(() => undefined));
    }
    this.keepOffers(current?.offers);
    return troubles;
  }

  /** A socket that is left over from another kubelet is no trouble, as long as one answers. */
  private async askSockets(
    sockets: string[],
    note: (path: string, error: unknown) => void,
  ): Promise<{ socket: string; listings: Map<string, Listing> } | undefined> {
    const errors: unknown[] = [];
    for (const socket of sockets) {
      const listings = await listPods(socket, this.host.signal).catch((error: unknown) => void errors.push(error));
      if (listings) return { socket, listings };
    }
    errors.forEach((error, at) => note(sockets[at]!, error));
    return undefined;
  }

  private remember(
    pods: PodName[],
    listings: Map<string, Listing> | undefined,
    checkpoint: Checkpoint | undefined,
  ): void {
    const nameOf = ({ namespace, name }: PodName): string => `${namespace}/${name}`;
    const records = new Map<string, PodRecord>();
    for (const pod of pods) {
      const before = this.records.get(pod.uid);
      // While a pod is replaced by one of its name, as in a StatefulSet, the socket's entry could be either's.
      const hasTwin = pods.some((other) => other !== pod && nameOf(other) === nameOf(pod));
      const listing = hasTwin && (before || checkpoint) ? undefined : listings?.get(nameOf(pod));
      if (!before && !listing && !checkpoint) continue;
      // A pod keeps its devices for life, so a later answer that lacks them takes nothing away.
      const grants = [checkpoint?.grants.get(pod.uid), before?.grants, listing?.grants].find((some) => some?.length);
      records.set(pod.uid, {
        containers: listing?.containers ?? before?.containers,
        claimed: listing?.claimed.length ? listing.claimed : before?.claimed,
        grants: grants ?? [],
      });
    }
    this.records = records;
  }

  /** A plugin offers nothing while it restarts, which does not change what its ids are worth. */
  private keepOffers(offers: Offers | undefined): void {
    for (const [resource, ids] of offers ?? []) if (ids.length > 0) this.offers.set(resource, ids);
  }
}
