import { parseQuantity } from '../../../../../common/clients/kubernetes.js';
import { isAcceleratorResource } from './device-plugin.js';
import type { Layer } from './layer.js';

/** A running pod has the devices that it requested, even if the kubelet has not told us which. */
export const untold: Layer = (pod) => {
  const requests = pod.details?.containers.flatMap(({ requests }) => Object.entries(requests)) ?? [];
  const [resource] = requests.find(([name, amount]) => isAcceleratorResource(name) && parseQuantity(amount)) ?? [];
  // The resource's name matches no device, and so is reported.
  return resource !== undefined && pod.claims.length === 0 ? { ...pod, claims: [{ id: resource }] } : pod;
};
