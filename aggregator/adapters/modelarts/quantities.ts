import { roundedTo } from '../../../common/formats/quantities.js';
import { KIB } from '../../../common/units.js';
import { isVendor, type Vendor } from '../../../common/vendors.js';
import type { DeviceFacts, Resources } from '../../../proto/generated/poolstat/v1/report.js';
import type { NodeAttribution } from '../../model/totals/attribution.js';

/** Amounts of devices, by a resource's name or a model's. */
export class DeviceAmounts {
  private readonly amounts = new Map<string, number>();

  add(key: string, amount: number): void {
    this.amounts.set(key, (this.amounts.get(key) ?? 0) + amount);
  }

  toStrings(): Record<string, string> {
    return Object.fromEntries([...this.amounts].map(([key, amount]) => [key, roundedTo(amount, 3)]));
  }
}

const RESOURCE_NAMES: Record<Vendor, (model: string) => string> = {
  nvidia: () => 'nvidia.com/gpu',
  // ModelArts calls the Ascend 310 family Snt3, and the 910 family Snt9.
  ascend: (model) => (model.includes('310') ? 'huawei.com/ascend-snt3' : 'huawei.com/ascend-snt9'),
};

/** A request for a GPU of any vendor goes under the one name that ModelArts has for GPUs. */
export function resourceNameOf({ vendor, model }: Pick<DeviceFacts, 'vendor' | 'model'>): string {
  const named = vendor || 'nvidia';
  return isVendor(named) ? RESOURCE_NAMES[named](model) : `${named}/device`;
}

/** Such as "nvidia-a100-sxm4-80gb". It starts with the vendor, so it is never "cpu" or "memory". */
export function modelKeyOf({ vendor, model }: DeviceFacts): string {
  const words = `${vendor || 'device'} ${model}`.toLowerCase().match(/[a-z\d]+/g) ?? [];
  return words.filter((word, at) => at !== 1 || word !== words[0]).join('-');
}

/** A name for a node's hardware, such as "poolstat.64u.8x.nvidia-a100-sxm4-80gb". */
export function flavorOf({ host, devices }: NodeAttribution): string {
  const cards = devices[0] ? [`${devices.length}x`, modelKeyOf(devices[0].facts)] : [];
  return ['poolstat', host.cpuTotalCores === undefined ? 'unknown' : `${host.cpuTotalCores}u`, ...cards].join('.');
}

/** Kubernetes quantities. What is unknown is left out. */
export function toQuantities({ cpuCores, memoryBytes }: Resources, devices: DeviceAmounts): Record<string, string> {
  const millicores = Math.round((cpuCores ?? 0) * 1000);
  return {
    ...(cpuCores !== undefined && { cpu: millicores % 1000 === 0 ? `${millicores / 1000}` : `${millicores}m` }),
    ...(memoryBytes !== undefined && { memory: `${Math.round(memoryBytes / KIB)}Ki` }),
    ...devices.toStrings(),
  };
}
