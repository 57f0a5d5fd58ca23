import { isDeepStrictEqual } from 'node:util';
import { fractionAskedBy } from '../../../../../common/clients/kubernetes-devices.js';
import { MINUTE_MS } from '../../../../../common/units.js';
import type { Cgroup } from '../../../cgroups.js';
import type { DeviceClaim } from '../../../device-claims.js';
import { readVariables } from '../../../host-files.js';
import type { Layer, NodeDevices, PodDevices } from './layer.js';

/** A pod with parts of several cards has a label GROUP_KEY/NAME for each. */
const GROUP_KEY = 'runai-gpu-group';
const OWN_NAMESPACES = new Set(['kai-resource-reservation', 'runai-reservation', 'kai-scheduler', 'runai']);
/** A placeholder starts before its first user, and is deleted with its last. */
const MAX_ALONE_MS = 5 * MINUTE_MS;
/** KAI rounds the share in the environment to a percent, and works it out from a rounded size of the card. */
const ROUNDED_SHARE = 0.02;

type Ask = ReturnType<typeof fractionAskedBy>;

/** A pod can edit its labels and annotations while it runs, which takes nothing from what it was given. */
function groupsOf({ details, firstDetails }: PodDevices): string[] {
  const labels = [firstDetails, details].flatMap((some) => Object.entries(some?.labels ?? {}));
  return [...new Set(labels.filter(([key]) => key.split('/')[0] === GROUP_KEY).map(([, group]) => group))];
}

const askIn = (details: PodDevices['details']): Ask => fractionAskedBy(details?.annotations ?? {});
const askOf = ({ details, firstDetails }: PodDevices): Ask => askIn(firstDetails) ?? askIn(details);
const isInOwnNamespace = ({ namespace = '' }: PodDevices): boolean => OWN_NAMESPACES.has(namespace);

/** Anyone can take a group's label, so a pod in KAI's own namespace comes first. */
function placeholderOf(group: string, { pods }: NodeDevices): PodDevices | undefined {
  const holders = pods.filter((pod) => pod.claims.length > 0 && !askOf(pod) && groupsOf(pod).includes(group));
  return holders.find(isInOwnNamespace) ?? holders[0];
}

/** Undefined for a pod that asks for no part of a card, and until the container that has it runs. */
export async function readStartingShare(
  procRoot: string,
  cgroups: readonly Cgroup[],
  details: PodDevices['details'],
): Promise<number | undefined> {
  for (const cgroup of askIn(details) ? cgroups : []) {
    const [pid] = cgroup.pids();
    const share = pid && Number((await readVariables(procRoot, pid, /^GPU_PORTION$/)).get('GPU_PORTION'));
    if (share && share > 0 && share <= 1) return share;
  }
  return undefined;
}

/** The pod chooses its annotations, but can name no more than the placeholder was given. */
function fractionsOf(pod: PodDevices, node: NodeDevices): DeviceClaim[] {
  const ask = askOf(pod)!;
  const isReadable = (ask.share ?? ask.memoryBytes) !== undefined;
  const least = (pod.startingShare ?? 0) - ROUNDED_SHARE;
  const wasLowered = ask.memoryBytes === undefined && (ask.share ?? 0) < least;
  const share = wasLowered ? pod.startingShare : Math.max(ask.share ?? 0, least) || undefined;
  const isEdited = wasLowered || !isDeepStrictEqual(ask, askIn(pod.details));
  return groupsOf(pod).flatMap((group) => {
    const [card] = placeholderOf(group, node)?.claims ?? [];
    // It matches no device, and so is reported.
    if (!card) return { id: `${GROUP_KEY}=${group}` };
    if (!isReadable)
      return { ...card, givesWay: true, shareGuess: 'its annotation does not say what part of the card it has' };
    return {
      ...card,
      share: share && share * (card.share ?? 1),
      memoryBytes: ask.memoryBytes,
      shareGuess: isEdited ? 'its part of the card was edited while it ran' : card.shareGuess,
    };
  });
}

/** KAI Scheduler and Run:ai. A placeholder takes a card from the kubelet, and the pods of its group share it. */
export const kai: Layer = (pod, node) => {
  if (askOf(pod)) return { ...pod, claims: [...pod.claims, ...fractionsOf(pod, node)] };
  const groups = groupsOf(pod).filter((group) => placeholderOf(group, node) === pod);
  const hasUsers = node.pods.some((other) => askOf(other) && groupsOf(other).some((group) => groups.includes(group)));
  const isNew = node.nowMs - (pod.details?.startedMs ?? node.nowMs) < MAX_ALONE_MS;
  const isPlaceholder = pod.details
    ? groups.length > 0
    : /^(runai-reservation-gpu|gpu-reservation)-/.test(pod.name ?? '');
  if (isPlaceholder && isInOwnNamespace(pod) && pod.claims.length === 1 && (hasUsers || isNew)) {
    return { ...pod, infrastructure: true };
  }
  // It may be a tenant's, so it pays for whatever its users do not.
  return hasUsers ? { ...pod, claims: pod.claims.map((claim) => ({ ...claim, givesWay: true })) } : pod;
};
