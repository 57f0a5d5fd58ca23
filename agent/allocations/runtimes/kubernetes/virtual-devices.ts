// What HAMi and Volcano's vGPU have in common. The kubelet's ids are only tokens there: their number is right, but a
// scheduler chooses the devices and the amounts, and tells the plugin through an annotation.
import { parseQuantity } from '../../../../common/clients/kubernetes.js';
import { MIB } from '../../../../common/units.js';
import type { DeviceClaim } from '../../device-claims.js';
import type { StagedGrant } from './grants.js';
import { haveSameMembers, type NodeDevices, type PodDevices, replicaClaim, withGuess } from './layers/layer.js';
import { gpusIn } from './plugin-answer.js';

/** What follows a device's UUID in a token. */
const TOKEN_NUMBER = /-\d+$/;

export function isGpuToken(id: string): boolean {
  return /^GPU-[0-9a-f-]{36}-\d+$/.test(id);
}

/** An amount of 0, or one that is no number, sets no limit. */
export function portionOf(id: string, mib: unknown, corePercent: unknown): DeviceClaim {
  const positive = (amount: unknown, unit: number): number | undefined =>
    Number(amount) > 0 ? Number(amount) * unit : undefined;
  const percent = positive(corePercent, 1);
  return { id, memoryBytes: positive(mib, MIB), share: percent && percent / 100 };
}

/**
 * One container's part of an annotation of "UUID,TYPE,MIB,CORES" for each device. Versions differ in where they put
 * ":" and ";" and in whether they leave gaps, but the devices always come in the containers' order.
 * Undefined when it names another number of devices than the containers have.
 */
export function annotatedPortions(text: string, grant: StagedGrant, pod: PodDevices): DeviceClaim[] | undefined {
  const entries = text.split(/[:;]/).filter((entry) => entry.includes(','));
  const own = pod.grants.filter(({ resource }) => resource === grant.resource);
  let [start, total] = [NaN, 0];
  for (const { name, requests } of pod.details?.containers ?? []) {
    if (name === grant.container) start = total;
    // The kubelet's socket does not tell of init containers.
    total +=
      own.find(({ container }) => container === name)?.ids.length ?? parseQuantity(requests[grant.resource]) ?? 0;
  }
  if (total !== entries.length || Number.isNaN(start)) return undefined;
  return entries.slice(start, start + grant.ids.length).map((entry) => {
    const [id = '', , mib, corePercent] = entry.split(',');
    return portionOf(id, mib, corePercent);
  });
}

/** A pod can edit its annotation, but not its requests, and no scheduler gives less than those. */
function atLeastRequested(
  portions: DeviceClaim[],
  { container }: StagedGrant,
  { details }: PodDevices,
  resources: VgpuAnnotation['resources'],
): DeviceClaim[] {
  const requests = details?.containers.find(({ name }) => name === container)?.requests ?? {};
  const least = portionOf('', parseQuantity(requests[resources.memory]), parseQuantity(requests[resources.cores]));
  // An amount of memory outranks a percentage.
  const percent = least.memoryBytes ? 0 : parseQuantity(requests[`${resources.memory}-percentage`]);
  const leastMemoryShare = (percent ?? 0) / 100;
  return portions.map((portion) => {
    const memoryBytes = Math.max(portion.memoryBytes ?? 0, least.memoryBytes ?? 0) || undefined;
    const share = Math.max(portion.share ?? 0, Math.min(1, least.share ?? 0)) || undefined;
    if (memoryBytes === portion.memoryBytes && share === portion.share) return { ...portion, leastMemoryShare };
    return {
      ...portion,
      leastMemoryShare,
      memoryBytes,
      share,
      shareGuess: 'its annotation names less than it requested',
    };
  });
}

/** The last resort: the devices that the tokens are named after. */
export function tokenClaims(
  { ids, resource }: StagedGrant,
  { offers }: NodeDevices,
  shareGuess: string,
): DeviceClaim[] {
  return ids.map((id) => ({ ...replicaClaim(id, TOKEN_NUMBER, offers.get(resource)), shareGuess, mayOverlap: true }));
}

/** The containers that run together add up. An init container runs before them, so it counts only where it has more. */
export function peakOf(grants: StagedGrant[], read: (grant: StagedGrant) => DeviceClaim[]): DeviceClaim[] {
  const peak = grants.filter(({ stage }) => stage === 'lasting').flatMap(read);
  for (const claim of grants.filter(({ stage }) => stage === 'init').flatMap(read)) {
    const others = peak.filter(({ id }) => id === claim.id);
    const excessOf = (key: 'memoryBytes' | 'share'): number =>
      Math.max(
        0,
        others.reduce((left, other) => left - (other[key] ?? 0), claim[key] ?? 0),
      );
    const isWhole = claim.memoryBytes === undefined && claim.share === undefined;
    peak.push(isWhole ? claim : { ...claim, memoryBytes: excessOf('memoryBytes'), share: excessOf('share') });
  }
  return peak;
}

export interface VgpuAnnotation {
  key: string;
  /** Undefined when the pod has none. */
  text: string | undefined;
  /** False where the plugin can be set to count memory in larger units. */
  isInMib: boolean;
  /** The resources by which a container asks for memory and cores. */
  resources: { memory: string; cores: string };
}

/** As far as the answer goes: it may be missing, give no amounts, or name the cards in another way. */
function saySame(annotated: DeviceClaim[], answered: DeviceClaim[], isInMib: boolean): boolean {
  if (answered.length === 0 || !answered.every(({ id }) => id.startsWith('GPU-'))) return true;
  const hasAmounts = isInMib && answered.every(({ memoryBytes }) => memoryBytes !== undefined);
  const asText = ({ id, memoryBytes }: DeviceClaim): string => (hasAmounts ? `${id} ${memoryBytes}` : id);
  return haveSameMembers(annotated.map(asText), answered.map(asText));
}

/** A MIG instance is its own limit. */
const isMigInstance = ({ id }: DeviceClaim): boolean => /^MIG-|^nvidia:\d+:\d+$|\]$/.test(id);

function answeredPortions({ answer }: StagedGrant): DeviceClaim[] {
  const variables = answer?.variables ?? {};
  return gpusIn(answer).map((id, at) =>
    portionOf(id, parseInt(variables[`CUDA_DEVICE_MEMORY_LIMIT_${at}`] ?? ''), variables.CUDA_DEVICE_SM_LIMIT),
  );
}

function bestPortions(
  grant: StagedGrant,
  pod: PodDevices,
  node: NodeDevices,
  annotation: VgpuAnnotation,
): DeviceClaim[] {
  const { key, text, isInMib, resources } = annotation;
  const answered = answeredPortions(grant);
  const annotated = text === undefined ? undefined : annotatedPortions(text, grant, pod);
  const fits = annotated !== undefined && saySame(annotated, answered, isInMib);
  const mismatch = text !== undefined && !fits ? `its annotation ${key} differs from what it was given` : undefined;

  const isComplete = answered.every((portion) => portion.memoryBytes !== undefined || isMigInstance(portion));
  if (answered.length > 0 && isComplete) return withGuess(answered, mismatch);
  if (fits) {
    return atLeastRequested(annotated, grant, pod, resources).map((one) => (isMigInstance(one) ? { id: one.id } : one));
  }
  const shareGuess = mismatch ?? `neither the plugin's answer nor the annotation ${key} gives an amount`;
  const guessed =
    answered.length > 0 ? answered : atLeastRequested(tokenClaims(grant, node, shareGuess), grant, pod, resources);
  return guessed.map((claim) => ({ ...claim, shareGuess }));
}

/** One container's GPUs: by the plugin's answer, else by the annotation, else by the tokens. */
export function readVgpus(
  grant: StagedGrant,
  pod: PodDevices,
  node: NodeDevices,
  annotation: VgpuAnnotation,
): DeviceClaim[] {
  const isOversubscribed = ({ id }: DeviceClaim): boolean =>
    grant.answer?.variables.CUDA_OVERSUBSCRIBE === 'true' ||
    node.registered.some((card) => card.id === id && card.corePercent > 100);
  return bestPortions(grant, pod, node, annotation).map((claim) =>
    isOversubscribed(claim) ? { ...claim, mayOverlap: true } : claim,
  );
}
