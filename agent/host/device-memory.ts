import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { settlesWithin } from '../../common/wait.js';
import { countAfter, KernelFiles, parseRanges } from './kernel-files.js';

/** Superchips, whose GPU memory the driver hands to the kernel. */
const SUPERCHIP = /^Model:.*\bG[HB][1-9]00\b/m;
const DRIVER_WAIT_MS = 2000;

/** Finds the NUMA nodes that are GPUs' memory, again whenever the host's total changes, as it does when a driver loads. */
export class DeviceMemoryNodes {
  private search: { atTotalBytes: number | undefined; nodes: number[] | undefined } | undefined;

  constructor(
    private readonly procRoot: string,
    private readonly sysRoot: string,
  ) {}

  /** Undefined while the driver has not answered. A wedged one never does, so it is asked one question at a time. */
  async at(totalBytes: number | undefined): Promise<number[] | undefined> {
    if (!this.search || (this.search.nodes && this.search.atTotalBytes !== totalBytes)) {
      const search: typeof this.search = (this.search = { atTotalBytes: totalBytes, nodes: undefined });
      await settlesWithin(
        this.find().then((nodes) => (search.nodes = nodes)),
        DRIVER_WAIT_MS,
      );
    }
    return this.search.nodes;
  }

  /**
   * Having no CPU is not enough: CXL and persistent memory have none either, and are the host's.
   * The driver names a GPU's first node, and the firmware marks all of its nodes as generic initiators.
   */
  private async find(): Promise<number[]> {
    const files = new KernelFiles(0);
    const listed = (name: string): number[] =>
      parseRanges(files.read(join(this.sysRoot, 'devices/system/node', name)) ?? '');
    const withCpus = listed('has_cpu');
    const withoutCpus = listed('has_memory').filter((node) => !withCpus.includes(node));
    if (withCpus.length === 0 || withoutCpus.length === 0) return [];

    const folder = join(this.procRoot, 'driver/nvidia/gpus');
    const named: number[] = [];
    let hasSuperchip = false;
    for (const card of await readdir(folder).catch(() => [])) {
      const read = (name: string): Promise<string> => readFile(join(folder, card, name), 'utf8').catch(() => '');
      const node = countAfter(await read('numa_status'), 'Node:');
      if (node !== undefined) named.push(node);
      hasSuperchip ||= node !== undefined || SUPERCHIP.test(await read('information'));
    }
    if (!hasSuperchip) return [];
    const marked = [...named, ...listed('has_generic_initiator')];
    return marked.length === 0 ? withoutCpus : withoutCpus.filter((node) => marked.includes(node));
  }
}
