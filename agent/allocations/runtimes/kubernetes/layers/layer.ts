import type { PublishedDevice, RegisteredDevice } from '../../../../../common/clients/kubernetes-devices.js';
import type { DeviceClaim } from '../../../device-claims.js';
import type { ClaimedDevice, Offers, StagedGrant } from '../grants.js';
import type { PodDetails } from '../objects.js';

/** A pod on its way through the layers. */
export interface PodDevices {
  namespace?: string;
  name?: string;
  /** Undefined while the API has not told of it. */
  details: PodDetails | undefined;
  /** As they were when we first saw the pod. */
  firstDetails: PodDetails | undefined;
  /** The part of a card that KAI wrote in its environment, which an edit of the running pod does not change. */
  startingShare?: number;
  /** The kubelet's grants that no layer has read yet. */
  grants: StagedGrant[];
  claimed: ClaimedDevice[];
  /** What it really holds, as far as the layers have found. */
  claims: DeviceClaim[];
  infrastructure?: boolean;
  /** Its layer has yet to write the annotation that names its devices. */
  awaitsAnnotation?: boolean;
}

export interface NodeDevices {
  offers: Offers;
  /** From the node's ResourceSlices, by `deviceKey`. */
  published: ReadonlyMap<string, PublishedDevice>;
  /** From the node's annotations. */
  registered: readonly RegisteredDevice[];
  /** As the layers before this one left them. */
  pods: readonly PodDevices[];
  nowMs: number;
}

/** One way of handing out devices. It gives back the pod with what it has found, and changes nothing. */
export type Layer = (pod: PodDevices, node: NodeDevices) => PodDevices;

/** A layer that reads the grants of one device plugin, a resource at a time, and leaves the others to later layers. */
export function pluginLayer(
  isItsOwn: (grant: StagedGrant, pod: PodDevices) => boolean,
  read: (grants: StagedGrant[], pod: PodDevices, node: NodeDevices) => DeviceClaim[],
): Layer {
  return (pod, node) => {
    const resources = new Set(pod.grants.filter((grant) => isItsOwn(grant, pod)).map(({ resource }) => resource));
    const claims = [...resources].flatMap((own) =>
      read(
        pod.grants.filter(({ resource }) => resource === own),
        pod,
        node,
      ),
    );
    const grants = pod.grants.filter(({ resource }) => !resources.has(resource));
    return { ...pod, grants, claims: [...pod.claims, ...claims] };
  };
}

/** Each once, as the containers after an init container get its ids again. */
export function idsOf(grants: StagedGrant[]): string[] {
  return [...new Set(grants.flatMap(({ ids }) => ids))];
}

/** One id of those that a plugin offers for a device. `suffix` matches what tells them apart. */
export function replicaClaim(id: string, suffix: RegExp, offered: string[] = []): DeviceClaim {
  const deviceOf = (replica: string): string => replica.replace(suffix, '');
  const countOf = (some: string): number => offered.filter((other) => deviceOf(other) === deviceOf(some)).length;
  if (countOf(id) > 0) return { id: deviceOf(id), share: 1 / countOf(id) };
  // An unhealthy device is not offered, but was most likely divided like the others.
  const shareGuess = 'the kubelet does not say into how many shares the device is divided';
  const sibling = offered.find((other) => suffix.test(other));
  return {
    id: deviceOf(id),
    share: sibling === undefined ? undefined : 1 / countOf(sibling),
    shareGuess,
    mayOverlap: true,
  };
}

export function haveSameMembers(a: string[], b: string[]): boolean {
  return a.toSorted().join() === b.toSorted().join();
}

export function withGuess(claims: DeviceClaim[], guess: string | undefined): DeviceClaim[] {
  return claims.map((claim) => ({ ...claim, guess: guess ?? claim.guess }));
}
