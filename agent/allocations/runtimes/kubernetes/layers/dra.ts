import { parseQuantity } from '../../../../../common/clients/kubernetes.js';
import { deviceKey, type PublishedDevice } from '../../../../../common/clients/kubernetes-devices.js';
import type { DeviceClaim } from '../../../device-claims.js';
import type { ClaimedDevice } from '../grants.js';
import type { Layer, NodeDevices, PodDevices } from './layer.js';

const ACCELERATOR_DRIVER = /^(gpu\.nvidia\.com|.*\.project-hami\.io|npu\.huawei\.com)$/;
/** The card, the profile, the profile's number and the placement. */
const MIG_NAME = /^(gpu-\d+)-mig-(\d+[cg].*)-\d+-\d+$/;
/** Up to 25.8: the card, the profile's number, the placement and the count of memory slices. */
const OLD_MIG_NAME = /^(gpu-\d+)-mig-(\d+)-\d+-(\d+)$/;
/** Most profiles have as many compute slices as memory slices. These have fewer: by number and memory slices. */
const COMPUTE_SLICES: Record<string, number> = { '15/2': 1, '9/4': 3, '0/8': 7 };
/** On nearly every card that has MIG. */
const SLICES_OF_A_CARD = 7;

/** nvidia-smi does not print an instance's placement, so a name can only be matched by its profile. */
function migClaim(card: string, profile: string): DeviceClaim {
  const guess = `the card lists no MIG instance of the profile ${profile}`;
  return { id: card, profile, otherwise: { id: card, share: parseInt(profile) / SLICES_OF_A_CARD, guess } };
}

function identify(name: string, published: PublishedDevice | undefined): DeviceClaim {
  const { uuid, parentUuid } = published ?? {};
  const [, oldCard, number, memorySlices] = OLD_MIG_NAME.exec(name) ?? [];
  const [, card = oldCard, named] = MIG_NAME.exec(name) ?? [];
  const ofOldName = oldCard && `${COMPUTE_SLICES[`${number}/${memorySlices}`] ?? memorySlices}g`;
  const [parent, profile] = [parentUuid ?? card, published?.profile ?? named ?? ofOldName];
  const byProfile = parent && profile ? migClaim(parent, profile) : undefined;
  if (byProfile) return uuid ? { id: uuid, otherwise: byProfile } : byProfile;
  return { id: uuid ?? name.replace(/^hami-(?=gpu-)/, '') };
}

/** The part of a device's capacity that a claim consumes. */
function amountsOf(consumed: Record<string, string>, published: PublishedDevice | undefined): Partial<DeviceClaim> {
  const shares = Object.entries(consumed).flatMap(([name, amount]) => {
    const whole = published?.capacity[name] ?? (name === 'cores' ? 100 : undefined);
    return name === 'memory' || !whole ? [] : (parseQuantity(amount) ?? 0) / whole;
  });
  return { share: Math.max(0, ...shares) || undefined, memoryBytes: parseQuantity(consumed.memory) || undefined };
}

function claimOn(device: ClaimedDevice, pod: PodDevices, { published, pods }: NodeDevices): DeviceClaim {
  const key = deviceKey(device);
  const holders = pods.flatMap(({ namespace, claimed }) =>
    claimed.filter((other) => deviceKey(other) === key && !other.adminAccess).map((other) => ({ ...other, namespace })),
  );
  const isSameClaim = ({ namespace, claimName }: (typeof holders)[number]): boolean =>
    namespace === pod.namespace && claimName === device.claimName;
  const claim = identify(device.device, published.get(key));
  const { share, memoryBytes } = amountsOf(device.consumedCapacity ?? {}, published.get(key));
  const isSized = (share ?? memoryBytes) !== undefined;
  // Pods that use one claim, as for time slicing or MPS, have even parts of it.
  const sharedBy = (isSized ? holders.filter(isSameClaim).filter(({ shareID }) => shareID === device.shareID) : holders)
    .length;
  const isUnclear = !isSized && (device.shareID !== undefined || (!device.isFromApi && !holders.every(isSameClaim)));
  const shareGuess = isUnclear
    ? 'its ResourceClaim was not read, or does not say how much of the device it has'
    : undefined;
  return { ...claim, share, memoryBytes, shareGuess, sharedBy };
}

/** Dynamic resource allocation: cards, MIG instances, claims that pods share, and parts of a device's capacity. */
export const dra: Layer = (pod, node) => {
  const accelerators = pod.claimed.filter(
    (device) =>
      ACCELERATOR_DRIVER.test(device.driver) || /^(GPU|MIG)-/.test(node.published.get(deviceKey(device))?.uuid ?? ''),
  );
  const held = accelerators.filter(({ adminAccess }) => !adminAccess);
  const claims = [...pod.claims, ...held.map((device) => claimOn(device, pod, node))];
  return { ...pod, claims, infrastructure: accelerators.length > 0 && claims.length === 0 };
};
