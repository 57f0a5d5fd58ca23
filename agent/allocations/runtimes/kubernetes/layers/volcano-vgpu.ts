import { isGpuToken, peakOf, readVgpus } from '../virtual-devices.js';
import { type Layer, pluginLayer } from './layer.js';

const KEY = 'volcano.sh/vgpu-ids-new';
const RESOURCES = { memory: 'volcano.sh/vgpu-memory', cores: 'volcano.sh/vgpu-cores' };

/** Volcano's vGPU, which is HAMi's plugin under other names. */
export const volcanoVgpu: Layer = pluginLayer(
  ({ resource, ids }, { details }) =>
    resource === 'volcano.sh/vgpu-number' || (ids.some(isGpuToken) && details?.annotations[KEY] !== undefined),
  (grants, pod, node) => {
    const annotation = { key: KEY, text: pod.details?.annotations[KEY], isInMib: false, resources: RESOURCES };
    return peakOf(grants, (grant) => readVgpus(grant, pod, node, annotation));
  },
);
