import { MIB } from '../units.js';
import { type KubernetesObject, parseQuantity } from './kubernetes.js';

/** The versions of dynamic resource allocation that we read, newest first. */
export const DRA_APIS = ['v1', 'v1beta2', 'v1beta1'].map((version) => `/apis/resource.k8s.io/${version}`);

/** A device that the scheduler chose for a ResourceClaim. */
export interface ClaimResult {
  driver: string;
  pool: string;
  device: string;
  /** It is for a monitor, and takes the device from nobody. Only an administrator can allow it. */
  adminAccess?: boolean;
  shareID?: string;
  consumedCapacity?: Record<string, string>;
}

interface DeviceDetails {
  attributes?: Record<string, { string?: string }>;
  capacity?: Record<string, { value?: string }>;
}

/** What a DRA driver publishes of a node's devices. */
export interface ResourceSlice extends KubernetesObject {
  spec?: {
    driver?: string;
    nodeName?: string;
    pool?: { name?: string };
    /** v1beta1 has the details under `basic`. */
    devices?: ({ name: string; basic?: DeviceDetails } & DeviceDetails)[];
  };
}

export interface PublishedDevice {
  uuid: string | undefined;
  /** Of a MIG instance, its card. */
  parentUuid: string | undefined;
  profile: string | undefined;
  capacity: Record<string, number | undefined>;
}

export function deviceKey({ driver, pool, device }: Pick<ClaimResult, 'driver' | 'pool' | 'device'>): string {
  return `${driver}/${pool}/${device}`;
}

/** By `deviceKey`. */
export function publishedDevices({ spec = {} }: ResourceSlice): [string, PublishedDevice][] {
  const { driver = '', pool, devices = [] } = spec;
  return devices.map((device) => {
    const { attributes = {}, capacity = {} } = device.basic ?? device;
    const text = (name: string): string | undefined => (attributes[name] ?? attributes[`${driver}/${name}`])?.string;
    const amounts = Object.entries(capacity).map(([name, { value }]) => [name, parseQuantity(value)] as const);
    return [
      deviceKey({ driver, pool: pool?.name ?? '', device: device.name }),
      {
        uuid: text('uuid'),
        parentUuid: text('parentUUID'),
        profile: text('profile'),
        capacity: Object.fromEntries(amounts),
      },
    ];
  });
}

/** A card or chip as the plugins of HAMi and Volcano's vGPU list it on their node. */
export interface RegisteredDevice {
  id: string;
  index: number;
  /** Above 100 where its cores are oversubscribed. */
  corePercent: number;
  isHealthy: boolean;
}

const REGISTER = /^(?:hami\.io|4pd\.io|volcano\.sh)\/node-(?:(?:nvidia|vgpu)-register|register-Ascend[\w-]+)$/;

/** JSON in newer versions. Before, "ID,REPLICAS,MIB,CORES,MODEL,NUMA,HEALTH:" for each, of which Volcano has a part. */
function parseRegister(text: string): RegisteredDevice[] {
  if (text.startsWith('[')) {
    const listed = JSON.parse(text) as { id: string; index?: number; devcore?: number; health?: boolean }[];
    return listed.map(({ id, index = 0, devcore = 100, health = false }) => ({
      id,
      index,
      corePercent: devcore,
      isHealthy: health,
    }));
  }
  const rows = text.split(':').filter((row) => row.includes(','));
  return rows.map((row, index) => {
    const cells = row.split(',');
    return { id: cells[0]!, index, corePercent: Number(cells[3]) || 100, isHealthy: !cells.includes('false') };
  });
}

/** Undefined when a list is there but cannot be read. */
export function registeredDevices({ metadata }: KubernetesObject): RegisteredDevice[] | undefined {
  const lists = Object.entries(metadata.annotations ?? {}).filter(([key]) => REGISTER.test(key));
  try {
    return [...new Map(lists.flatMap(([, text]) => parseRegister(text)).map((one) => [one.id, one])).values()];
  } catch {
    return undefined;
  }
}

/** The part of a GPU that a pod asks KAI Scheduler or Run:ai for. Neither amount is set when it cannot be read. */
export function fractionAskedBy(
  annotations: Record<string, string>,
): { share: number | undefined; memoryBytes: number | undefined } | undefined {
  const ofContainer = (ending: string): string | undefined =>
    Object.entries(annotations).find(([key]) => key.startsWith('nvidia.com/container.') && key.endsWith(ending))?.[1];
  const { 'gpu-fraction': fraction, 'gpu-memory': mib } = annotations;
  const quantity = ofContainer('.gpu-memory.request') ?? ofContainer('.gpu-memory.limit');
  if ((fraction ?? mib ?? quantity) === undefined) return undefined;
  const asShare = (text: string | undefined): number | undefined =>
    Number(text) > 0 && Number(text) <= 1 ? Number(text) : undefined;
  if (quantity) {
    return { share: asShare(ofContainer('.gpu-compute.request')), memoryBytes: parseQuantity(quantity) || undefined };
  }
  if (fraction) return { share: asShare(fraction), memoryBytes: undefined };
  return { share: undefined, memoryBytes: Number(mib) > 0 ? Number(mib) * MIB : undefined };
}
