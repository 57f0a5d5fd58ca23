import type { Vendor } from '../../common/vendors.js';
import type { DeviceFacts, SliceFacts } from '../../proto/generated/poolstat/v1/report.js';

export interface Target {
  device: DeviceFacts;
  slice?: SliceFacts;
  /** Set when the id could as well mean another device. */
  guess?: string;
}

type Find = (devices: Record<Vendor, DeviceFacts[]>, ...parts: string[]) => (Target | undefined)[];

const whole = (device: DeviceFacts | undefined): Target | undefined => device && { device };
const slicesOf = (device: DeviceFacts | undefined): Target[] =>
  device?.slices.map((slice) => ({ device, slice })) ?? [];
const byMinor = (gpus: DeviceFacts[], minor: string): DeviceFacts | undefined =>
  gpus.find((gpu) => (gpu.minorNumber ?? gpu.index) === Number(minor));
const byIndex = (gpus: DeviceFacts[], index: string): DeviceFacts | undefined =>
  gpus.find((gpu, position) => (gpu.index ?? position) === Number(index));
/** Most drivers do not print the physical id. On a host it is then the logical one. */
const byPhysicalId = (npus: DeviceFacts[], id: string): DeviceFacts | undefined =>
  npus.find((npu, position) => (npu.physicalId ?? npu.logicalId ?? npu.index ?? position) === Number(id));
const vnpu = (npus: DeviceFacts[], id: string): Target | undefined =>
  npus.flatMap(slicesOf).find(({ slice }) => /\d+$/.exec(slice!.id)?.[0] === id);

/** NVIDIA's DRA driver names a card by its minor number, but its early versions by its index. */
function byDraNumber(gpus: DeviceFacts[], number: string): Target | undefined {
  const [device, indexed] = [byMinor(gpus, number), byIndex(gpus, number)];
  if (!device || !indexed || device === indexed) return whole(device ?? indexed);
  return { device, guess: `no ResourceSlice says whether gpu-${number} is a minor number or an index` };
}

/** Every spelling but our own ids. Those that begin with a vendor and a colon are made by our runtimes. */
const SPELLINGS: [RegExp, Find][] = [
  [/^nvidia:all$/, ({ nvidia }) => nvidia.map(whole)],
  [/^nvidia:(\d+)$/, ({ nvidia }, index) => [whole(byIndex(nvidia, index))]],
  [/^nvidia:(\d+):(\d+)$/, ({ nvidia }, index, slice) => [slicesOf(byIndex(nvidia, index))[Number(slice)]]],
  [/^(?:\/dev\/nvidia|nvidia)(\d+)$/, ({ nvidia }, minor) => [whole(byMinor(nvidia, minor))]],
  [/^gpu-(\d+)$/, ({ nvidia }, number) => [byDraNumber(nvidia, number)]],
  // HAMi's MIG instance: the card, its layout and the place in that.
  [
    /^(GPU-[\w-]+)\[\d+-(\d+)\]$/,
    ({ nvidia }, uuid, at) => [slicesOf(nvidia.find(({ id }) => id === uuid))[Number(at)]],
  ],
  [/^ascend:index:(\d+)$/, ({ ascend }, index) => [whole(byIndex(ascend, index))]],
  [
    /^nvidia(\d+)\/gi(\d+)$/,
    ({ nvidia }, minor, gi) =>
      slicesOf(byMinor(nvidia, minor)).filter(({ slice }) => slice!.gpuInstanceId === Number(gi)),
  ],
  [
    /^MIG-(GPU-[\w-]+)\/(\d+)\/(\d+)$/,
    ({ nvidia }, uuid, gi, ci) =>
      slicesOf(nvidia.find(({ id }) => id === uuid)).filter(
        ({ slice }) => slice!.gpuInstanceId === Number(gi) && (slice!.computeInstanceId ?? 0) === Number(ci),
      ),
  ],
  [/^(?:\/dev\/davinci|Ascend\w+-|npu-)(\d+)$/, ({ ascend }, id) => [whole(byPhysicalId(ascend, id))]],
  [/^(?:\/dev\/vdavinci|Ascend\w+-\d+c[\w.]*-)(\d+)(?:-\d+(?:_\d+)?)?$/, ({ ascend }, id) => [vnpu(ascend, id)]],
  // Slurm numbers MIG instances in place of their card.
  [
    /^gres:(gpu|npu):(\d+)$/,
    ({ nvidia, ascend }, kind, index) => {
      const cards = kind === 'gpu' && nvidia.length > 0 ? nvidia : ascend;
      const units = cards.flatMap((device) =>
        cards === nvidia && device.slices.length > 0 ? slicesOf(device) : { device },
      );
      return [units[Number(index)]];
    },
  ],
];

/** The devices or slices that an id names. */
export function targetsOf(id: string, devices: readonly DeviceFacts[]): Target[] {
  for (const device of devices) {
    if (device.id === id) return [{ device }];
    const slice = device.slices.find((candidate) => candidate.id === id);
    if (slice) return [{ device, slice }];
  }
  const of = (vendor: string): DeviceFacts[] => devices.filter((device) => device.vendor === vendor);
  for (const [spelling, find] of SPELLINGS) {
    const parts = spelling.exec(id)?.slice(1);
    if (parts)
      return find({ nvidia: of('nvidia'), ascend: of('ascend') }, ...parts).filter((found) => found !== undefined);
  }
  return [];
}
