import { isDeepStrictEqual } from 'node:util';
import { fractionAskedBy } from '../../../../../common/clients/kubernetes-devices.js';
import { MINUTE_MS } from '../../../../../common/units.js';
import type { DeviceClaim } from '../../../device-claims.js';
import type { Layer, NodeDevices, PodDevices } from './layer.js';

/** A pod with parts of several cards has a label GROUP_KEY/NAME for each. */
const GROUP_KEY = 'runai-gpu-group';
const OWN_NAMESPACES = new Set(['kai-resource-reservation', 'runai-reservation']);
/** A placeholder starts before its first user, and is deleted with its last. */
const MAX_ALONE_MS = 5 * MINUTE_MS;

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

/** The pod chooses its annotations, but can name no more than the placeholder was given. */
function fractionsOf(pod: PodDevices, node: NodeDevices): DeviceClaim[] {
  const ask = askOf(pod)!;
  const isReadable = (ask.share ?? ask.memoryBytes) !== undefined;
  const edited = isDeepStrictEqual(ask, askIn(pod.details))
    ? undefined
    : 'its part of the card was edited while it ran';
  return groupsOf(pod).flatMap((group) => {
    const [card] = placeholderOf(group, node)?.claims ?? [];
    // It matches no device, and so is reported.
    if (!card) return { id: `${GROUP_KEY}=${group}` };
    if (!isReadable)
      return { ...card, givesWay: true, shareGuess: 'its annotation does not say what part of the card it has' };
    return {
      ...card,
      share: ask.share && ask.share * (card.share ?? 1),
      memoryBytes: ask.memoryBytes,
      shareGuess: edited ?? card.shareGuess,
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
