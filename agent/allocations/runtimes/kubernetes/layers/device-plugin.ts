import type { DeviceClaim } from '../../../device-claims.js';
import type { StagedGrant } from '../grants.js';
import { gpusIn, npusIn } from '../plugin-answer.js';
import {
  haveSameMembers,
  idsOf,
  type Layer,
  type NodeDevices,
  pluginLayer,
  type PodDevices,
  replicaClaim,
} from './layer.js';

/** NVIDIA's UUIDs, and GKE's device files. */
const DEVICE_ID = /^(GPU-[0-9a-f-]{36}|MIG-[\w/-]+|nvidia\d+(\/gi\d+)?)$/;
/** The number of a time slice or an MPS share: NVIDIA's, or GKE's. */
const REPLICA = /::\d+$|\/vgpu\d+$/;
const VENDORS_RESOURCE =
  /^(nvidia\.com\/(gpu|mig-)|huawei\.com\/(Ascend|npu)|aliyun\.com\/gpu-mem$|volcano\.sh\/vgpu-number$)/;
/** HAMi can offer amounts as resources too, with ids that stand for nothing. */
const AMOUNT_RESOURCE = /^(nvidia\.com\/gpu|huawei\.com\/Ascend).*(mem|memory|cores?|percentage)$/;

const namesItsDevice = (id: string): boolean => DEVICE_ID.test(id.replace(REPLICA, ''));
const answeredIn = ({ answer }: StagedGrant): string[] => [...gpusIn(answer), ...npusIn(answer)];

export function isAcceleratorResource(resource: string): boolean {
  return VENDORS_RESOURCE.test(resource) && !AMOUNT_RESOURCE.test(resource);
}

function isAccelerator(grant: StagedGrant): boolean {
  const { ids, resource } = grant;
  if (ids.some((id) => /^(GPU|MIG)-/.test(id) || namesItsDevice(id))) return true;
  return answeredIn(grant).length > 0 || isAcceleratorResource(resource);
}

function read(grants: StagedGrant[], _pod: PodDevices, { offers }: NodeDevices): DeviceClaim[] {
  const { resource } = grants[0]!;
  const ids = idsOf(grants);
  const answered = [...new Set(grants.flatMap(answeredIn))];
  const named = [...new Set(ids.map((id) => id.replace(REPLICA, '')))];
  const isSwapped = [...named, ...answered].every((id) => id.startsWith('GPU-')) && !haveSameMembers(named, answered);
  if (answered.length > 0 && (isSwapped || !ids.every(namesItsDevice))) {
    const shareGuess = `${resource} is from a plugin that we do not know, which may have given only a part of the device`;
    return answered.map((id) => ({ id, shareGuess, mayOverlap: true }));
  }
  return ids.map((id) => (REPLICA.test(id) ? replicaClaim(id, REPLICA, offers.get(resource)) : { id }));
}

/** Plugins whose ids name what they give, under any resource's name: cards, MIG instances, time slices and MPS. */
export const devicePlugin: Layer = pluginLayer(isAccelerator, read);
