import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { namesIn } from '../folders.js';
import { pciAddress } from '../values.js';
import type { Cells } from './gpu.js';

const FIELDS = { Model: 'name', 'GPU UUID': 'uuid', 'Device Minor': 'minor_number' };

/** Reads /proc/driver/nvidia/gpus/BUS/information. A card that did not start has question marks for values. */
export function parseInformation(text: string): Cells {
  return new Map(
    Object.entries(FIELDS).flatMap(([label, field]): [string, string][] => {
      const value = new RegExp(`^${label}:[ \\t]*(\\S.*)$`, 'm').exec(text)?.[1]?.trim();
      return value === undefined || value.includes('?') || value === 'Unknown' ? [] : [[field, value]];
    }),
  );
}

/** The bus ids of the cards that the kernel module has, whether or not they work. */
export function driverCards(procRoot: string): Promise<string[]> {
  return namesIn(join(procRoot, 'driver/nvidia/gpus'));
}

/** Empty when it cannot be read, which leaves each of its values unknown. */
export function readInformation(procRoot: string, busId: string): Promise<string> {
  return readFile(join(procRoot, 'driver/nvidia/gpus', busId, 'information'), 'utf8').catch(() => '');
}

/** By PCI address. The files are read one at a time: on a wedged driver each read would hold a thread for good. */
export async function readDriverFiles(procRoot: string): Promise<Map<string, Cells>> {
  const cards = new Map<string, Cells>();
  // A list that cannot be read is reported with the kernel's cards.
  for (const busId of await driverCards(procRoot).catch(() => [])) {
    cards.set(pciAddress(busId) ?? busId, parseInformation(await readInformation(procRoot, busId)));
  }
  return cards;
}
