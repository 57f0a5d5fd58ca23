import { fractionAskedBy } from '../../../../../common/clients/kubernetes-devices.js';
import {
  type ClaimReference,
  claimsOf,
  type KubernetesPod,
  podRequest,
} from '../../../../../common/clients/kubernetes-pods.js';
import { type Amounts, cardsIn, DEVICE_RESOURCE, type NodeCards, SLICE_RESOURCE } from './node-cards.js';

/** The devices that a pod asks for, in its own terms. What those come to depends on the nodes. */
export interface Demand {
  /** Empty when it asks only through claims or annotations. */
  resource: string;
  count: number;
  /** It asks for a part of a device, on any node. */
  isPartial: boolean;
  claims?: ClaimReference[];
  nodeSelector?: Record<string, string>;
  /** The cards that HAMi or Volcano's vGPU chose for it. */
  cardIds?: string[];
}

/** By these a pod asks HAMi for less than whole cards, unless it asks for 100 percent. */
const MEMORY_RESOURCE = /^(?:nvidia\.com\/gpumem|huawei\.com\/Ascend.+-memory)$/;
const PERCENT_RESOURCE = /^(?:nvidia\.com\/(?:gpucores|gpumem-percentage)|huawei\.com\/Ascend.+-core)$/;
const CHOSEN_CARDS = /^(?:hami\.io\/.+-devices-allocated|(?:hami\.io|4pd\.io|volcano\.sh)\/vgpu-ids-new)$/;

export function demandOf(amounts: Amounts): Demand | undefined {
  const asked = [...amounts].filter(([, amount]) => amount > 0);
  const [resource, count = 0] = asked.find(([name]) => DEVICE_RESOURCE.test(name) || SLICE_RESOURCE.test(name)) ?? [];
  const isSized = asked.some(
    ([name, amount]) => MEMORY_RESOURCE.test(name) || (PERCENT_RESOURCE.test(name) && amount < 100),
  );
  if (resource === undefined) return undefined;
  return { resource, count: Math.ceil(count), isPartial: isSized || SLICE_RESOURCE.test(resource) };
}

export function demandOfPod(
  pod: Pick<KubernetesPod, 'spec' | 'status'> & { metadata?: Partial<KubernetesPod['metadata']> },
): Demand | undefined {
  const { containers = [], initContainers = [], nodeSelector } = pod.spec ?? {};
  const annotations = pod.metadata?.annotations ?? {};
  const resources = [...containers, ...initContainers].flatMap(({ resources }) =>
    Object.keys(resources?.requests ?? {}),
  );
  const extended = resources.filter((resource) => resource.includes('/'));
  const requested = demandOf(new Map(extended.map((resource) => [resource, podRequest(pod, resource)])));
  const claims = claimsOf(pod);
  const isFraction = fractionAskedBy(annotations) !== undefined;
  if (!requested && !isFraction && claims.length === 0) return undefined;
  const chosen = Object.entries(annotations).find(([key]) => CHOSEN_CARDS.test(key))?.[1];
  const cardIds = chosen?.split(/[:;]/).flatMap((entry) => /^[^,[]+/.exec(entry)?.[0] ?? []);
  return { resource: '', count: 0, isPartial: isFraction, ...requested, claims, nodeSelector, cardIds };
}

/** How many of a node's cards its pods hold. Where they hold slices and do not say of which cards, the fewest. */
export function cardsTaken({ isVirtual, unitsPerCard }: NodeCards, demands: Demand[]): number {
  const amounts = demands.map(({ resource, count }) => [resource, count] as const);
  const named = new Set(isVirtual ? demands.flatMap(({ cardIds = [], count }) => (count > 0 ? cardIds : [])) : []);
  return Math.max(named.size, cardsIn(amounts, unitsPerCard));
}
