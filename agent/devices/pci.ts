import { readFileSync, readlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { errnoOf } from '../../common/errors.js';
import { namesIn } from './folders.js';

export interface PciDevice {
  busId: string;
  deviceId: number;
  /** The class and subclass, such as 0x0302 for a 3D controller. */
  classCode: number;
  /** Undefined when no driver has taken it. */
  driver: string | undefined;
}

/** Drivers that hold a device for a virtual machine. */
const PASS_THROUGH = /vfio|^pci-stub$|^pciback$/;

/** One maker's devices that are this host's to use. The kernel has these files in memory: no device is woken. */
export async function pciDevices(sysRoot: string, vendorId: number): Promise<PciDevice[]> {
  const folder = join(sysRoot, 'bus/pci/devices');
  return (await namesIn(folder)).flatMap((busId) => {
    const number = (name: string): number =>
      Number(unlessAbsent(() => readFileSync(join(folder, busId, name), 'utf8')));
    const link = (name: string): string | undefined =>
      unlessAbsent(() => basename(readlinkSync(join(folder, busId, name))));
    if (number('vendor') !== vendorId) return [];
    const [driver, isVirtualFunction] = [link('driver'), link('physfn') !== undefined];
    if (isVirtualFunction || PASS_THROUGH.test(driver ?? '')) return [];
    return { busId, deviceId: number('device'), classCode: number('class') >> 8, driver };
  });
}

function unlessAbsent(read: () => string): string | undefined {
  try {
    return read();
  } catch (error) {
    if (errnoOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}
