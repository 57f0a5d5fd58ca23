import { alibabaGpuShare } from './alibaba-gpu-share.js';
import { ascend } from './ascend.js';
import { daemons } from './daemons.js';
import { devicePlugin } from './device-plugin.js';
import { dra } from './dra.js';
import { hami } from './hami.js';
import { hamiAscend } from './hami-ascend.js';
import { kai } from './kai.js';
import type { Layer, NodeDevices, PodDevices } from './layer.js';
import { untold } from './untold.js';
import { volcanoVgpu } from './volcano-vgpu.js';

/** The first that knows a grant reads it, so `devicePlugin` is the last to read any. Those after it build on the claims. */
const LAYERS: Layer[] = [
  volcanoVgpu,
  hami,
  hamiAscend,
  alibabaGpuShare,
  ascend,
  devicePlugin,
  dra,
  untold,
  kai,
  daemons,
];

/** Works out what each pod really holds. The pods keep their order. */
export function readLayers(given: PodDevices[], node: Omit<NodeDevices, 'pods'>): PodDevices[] {
  return LAYERS.reduce((pods, layer) => pods.map((pod) => layer(pod, { ...node, pods })), given);
}
