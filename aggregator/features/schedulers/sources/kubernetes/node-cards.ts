import { type KubernetesObject, parseQuantity } from '../../../../../common/clients/kubernetes.js';
import { registeredDevices } from '../../../../../common/clients/kubernetes-devices.js';
import { sumOf } from '../../latency.js';

/** Whole devices, unless their node divides them. */
export const DEVICE_RESOURCE = /^(?:nvidia\.com\/gpu|huawei\.com\/(?:npu|Ascend(\d+[A-Z]?)(?:\d(?:-\d)?)?))$/;
/** Never whole devices. */
export const SLICE_RESOURCE =
  /^(?:nvidia\.com\/(?:gpu\.shared|mig-.+)|huawei\.com\/(?:npu-core|Ascend\w+-\d+c.*)|volcano\.sh\/(?:vgpu-number|gpu-memory)|aliyun\.com\/gpu-mem)$/;

const MAX_CARDS_OF_A_NODE = 16;

export type Quantities = Record<string, string | number>;
export type Amounts = Map<string, number>;

export interface NodeCards {
  /** In cards, whatever the node's resources count. */
  capacity: number;
  allocatable: number;
  /** How many units of each device resource make one card. */
  unitsPerCard: Amounts;
  /** HAMi or Volcano's vGPU hands out its cards: a unit is a card, or as much of one as the pod asks for. */
  isVirtual: boolean;
  labels: Record<string, string>;
}

export function amountsOf(quantities: Quantities = {}): Amounts {
  return new Map(
    Object.entries(quantities).map(([resource, amount]) => [resource, parseQuantity(String(amount)) ?? 0]),
  );
}

/** For the cards with MIG whose names do not give it. A GH200's name gives the memory of its CPU. */
const GIGABYTES: [RegExp, number][] = [
  [/GH200-\d+GB/, 96],
  [/A30\b/, 24],
  [/H100-NVL/, 94],
  [/[AH][18]00(?!.*40GB)/, 80],
  [/H200|H20-3e/, 141],
  [/H20\b/, 96],
  [/B200/, 180],
  [/B300/, 270],
];

/** How many instances of a profile such as "1g.20gb" fit on a card: its compute or its memory runs out first. */
function instancesPerCard(profile: string, product: string): number | undefined {
  const [, compute, gigabytes] = /^(\d+)g\.(\d+)gb/.exec(profile) ?? [];
  if (compute === undefined) return undefined;
  const model = product.replace(/-MIG-.*/, '');
  const slices = /A30\b|RTX-PRO/.test(model) ? 4 : 7;
  const cardGigabytes = Number(
    GIGABYTES.find(([name]) => name.test(model))?.[1] ?? /(\d+)GB/.exec(model)?.[1] ?? Infinity,
  );
  // A profile's memory is rounded up in its name.
  const byMemory = Math.round(cardGigabytes / Number(gigabytes));
  return Math.max(1, Math.min(Math.floor(slices / Number(compute)), byMemory));
}

/** Huawei's plugin lists what it offers in an annotation, where a share of a chip is named MODEL-CHIP-NUMBER. */
function sharesPerChip({ annotations = {} }: KubernetesObject['metadata']): number | undefined {
  const chips = annotations.baseDeviceInfos?.match(/"Ascend\w+-\d+(?=-\d+")/g);
  return chips ? chips.length / new Set(chips).size : undefined;
}

/** By the labels of NVIDIA's feature discovery, GKE's, or what Huawei's plugin writes. */
function unitsPerCardOf(resource: string, metadata: KubernetesObject['metadata']): number | undefined {
  const { labels = {} } = metadata;
  // The label ends in a chip's number of AI cores.
  if (resource === 'huawei.com/npu-core') return Number(labels.servertype?.split('-')[1]) || undefined;
  const [, base, profile] = /^(nvidia\.com\/(?:gpu|mig-(.+?)))(?:\.shared)?$/.exec(resource) ?? [];
  if (base === undefined) return DEVICE_RESOURCE.test(resource) ? (sharesPerChip(metadata) ?? 1) : undefined;
  const product = labels[`${base}.product`] ?? labels['nvidia.com/gpu.product'] ?? '';
  const replicas = Number(labels[`${base}.replicas`] ?? labels['cloud.google.com/gke-max-shared-clients-per-gpu']) || 1;
  const ofEvery = /-MIG-(.+)/.exec(product)?.[1] ?? labels['cloud.google.com/gke-gpu-partition-size'];
  return replicas * (instancesPerCard(profile ?? ofEvery ?? '', product) ?? 1);
}

/** The fewest cards on which these amounts can lie. */
export function cardsIn(amounts: Iterable<readonly [string, number]>, unitsPerCard: Amounts): number {
  const cards = sumOf(Array.from(amounts, ([resource, amount]) => amount / (unitsPerCard.get(resource) ?? Infinity)));
  return Math.max(0, Math.ceil(cards - 1e-9));
}

export function nodeCardsOf(node: KubernetesObject, capacity: Amounts, allocatable: Amounts): NodeCards {
  const { labels = {} } = node.metadata;
  const offered = [...capacity].filter(([, amount]) => amount > 0);
  const unitsPerCard: Amounts = new Map();
  const registered = registeredDevices(node) ?? [];
  const tokens = offered.filter(([resource]) => DEVICE_RESOURCE.test(resource) || resource.endsWith('/vgpu-number'));
  if (registered.length > 0 && tokens.length > 0) {
    const perCard = sumOf(tokens.map(([, amount]) => amount)) / registered.length;
    for (const [resource] of tokens) unitsPerCard.set(resource, perCard);
    const healthy = Math.min(
      registered.filter(({ isHealthy }) => isHealthy).length,
      cardsIn(allocatable, unitsPerCard),
    );
    return { capacity: registered.length, allocatable: healthy, unitsPerCard, isVirtual: true, labels };
  }
  for (const [resource, amount] of offered) {
    // Where the replicas have a name of their own, the plain name counts the cards that are left whole.
    const isLeftWhole = offered.some(([other]) => other === `${resource}.shared`);
    const own = isLeftWhole ? { ...labels, [`${resource}.replicas`]: '1' } : labels;
    const units = unitsPerCardOf(resource, { ...node.metadata, labels: own });
    // These are replicas, whatever made them. Fewer may be cards, as the label counts only one model of a node's.
    const fewest = amount > MAX_CARDS_OF_A_NODE ? amount / (Number(labels[`${resource}.count`]) || Infinity) : 1;
    if (units !== undefined) unitsPerCard.set(resource, Math.max(units, fewest));
  }
  const cards = { capacity: cardsIn(capacity, unitsPerCard), allocatable: cardsIn(allocatable, unitsPerCard) };
  // Profiles that are mixed on a card fill it better than either would alone.
  const counted = [...unitsPerCard.keys()].some((name) => name.includes('/mig-'))
    ? Number(labels['nvidia.com/gpu.count'])
    : NaN;
  if (counted > 0) {
    const allocatableCards = cards.allocatable === cards.capacity ? counted : Math.min(counted, cards.allocatable);
    return { capacity: counted, allocatable: allocatableCards, unitsPerCard, isVirtual: false, labels };
  }
  return { ...cards, unitsPerCard, isVirtual: false, labels };
}
