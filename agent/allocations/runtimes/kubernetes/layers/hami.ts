import type { DeviceClaim } from '../../../device-claims.js';
import type { StagedGrant } from '../grants.js';
import { gpusIn } from '../plugin-answer.js';
import { isGpuToken, peakOf, readVgpus, type VgpuAnnotation } from '../virtual-devices.js';
import { type Layer, pluginLayer, type PodDevices } from './layer.js';

/** Newest first. */
const KEYS = ['hami.io/vgpu-devices-allocated', 'hami.io/vgpu-ids-new', '4pd.io/vgpu-ids-new'];
const MIG_KEY = 'hami.io/vgpu-mig-allocations';
const RESOURCES = { memory: 'nvidia.com/gpumem', cores: 'nvidia.com/gpucores' };

function annotationOf({ details }: PodDevices): VgpuAnnotation {
  const key = KEYS.find((name) => details?.annotations[name]) ?? KEYS[0]!;
  return { key, text: details?.annotations[key], isInMib: true, resources: RESOURCES };
}

/** From 2.10 the plugin makes a MIG instance for the pod and records it here. Only needed without the plugin's answer. */
function migInstances(grants: StagedGrant[], { details }: PodDevices): DeviceClaim[] | undefined {
  if (grants.some(({ answer }) => gpusIn(answer).length > 0)) return undefined;
  const uuids = details?.annotations[MIG_KEY]?.match(/(?<="migUUID":\s*")MIG-[\w-]+/g) ?? [];
  return uuids.length === grants.flatMap(({ ids }) => ids).length ? uuids.map((id) => ({ id })) : undefined;
}

/** HAMi's shares of NVIDIA cards, and its MIG mode. */
export const hami: Layer = pluginLayer(
  ({ ids }) => ids.some(isGpuToken),
  (grants, pod, node) =>
    migInstances(grants, pod) ?? peakOf(grants, (grant) => readVgpus(grant, pod, node, annotationOf(pod))),
);
