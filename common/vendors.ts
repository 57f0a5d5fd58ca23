export type DeviceKind = 'gpu' | 'npu';

interface VendorDescription {
  kind: DeviceKind;
  /** The program through which the agent reads the devices. */
  tool: string;
  /** What stands before the slash in its Kubernetes resources. */
  kubernetesDomain: string;
}

/** Every vendor, by the id that reports carry. Code that differs by vendor is a `Record<Vendor, …>`, so none is missed. */
export const VENDORS = {
  nvidia: { kind: 'gpu', tool: 'nvidia-smi', kubernetesDomain: 'nvidia.com' },
  ascend: { kind: 'npu', tool: 'npu-smi', kubernetesDomain: 'huawei.com' },
} as const satisfies Record<string, VendorDescription>;

export type Vendor = keyof typeof VENDORS;

export const VENDOR_IDS = Object.keys(VENDORS) as Vendor[];

/** A newer agent may report a vendor that this version does not know. */
export function isVendor(id: string): id is Vendor {
  return Object.hasOwn(VENDORS, id);
}

export function deviceKindOf(vendor: string): DeviceKind | undefined {
  return isVendor(vendor) ? VENDORS[vendor].kind : undefined;
}

/** The vendor that a request for "a GPU" or "an NPU" must mean, if only one makes that kind. */
export function soleVendorOf(kind: DeviceKind): Vendor | undefined {
  const makers = VENDOR_IDS.filter((vendor) => VENDORS[vendor].kind === kind);
  return makers.length === 1 ? makers[0] : undefined;
}

export function vendorOfKubernetesResource(resource: string): Vendor | undefined {
  return VENDOR_IDS.find((vendor) => resource.startsWith(`${VENDORS[vendor].kubernetesDomain}/`));
}
