import { messageOf } from '../../common/errors.js';
import { SECOND_MS } from '../../common/units.js';
import { settlesWithin } from '../../common/wait.js';
import type { DeviceFacts } from '../../proto/generated/poolstat/v1/report.js';
import type { ToolFailure } from './device.js';
import { rest } from './timing.js';
import { pciAddress } from './values.js';

/** A card as the kernel shows it: a device on the PCI bus, or the device file of one chip. */
export interface KernelCard {
  /** The bus id, or the file's path. */
  name: string;
  /** The number in a device file's name. */
  physicalId?: number;
}

export type ListKernelCards = () => Promise<KernelCard[]>;

const INTERVALS_BETWEEN_LISTS = 6;

/** Keeps the kernel's list of one vendor's cards up to date. */
export class KernelCardWatch {
  /** Undefined until it has been read. After a failure it is the last list that was. */
  cards: KernelCard[] | undefined;
  problem: string | undefined;
  private listing: Promise<void> | undefined;

  constructor(
    private readonly list: ListKernelCards,
    private readonly intervalMs: number,
  ) {}

  /** On a wedged driver a read never ends, so it is waited for only briefly, and no second one is begun. */
  async refresh(): Promise<void> {
    this.listing ??= this.list()
      .then((cards) => void ([this.cards, this.problem] = [cards, undefined]))
      .catch((error: unknown) => void (this.problem = `the kernel's cards cannot be listed (${messageOf(error)})`))
      .finally(() => (this.listing = undefined));
    await settlesWithin(this.listing, 2 * SECOND_MS);
  }

  async refreshUntil(signal: AbortSignal): Promise<void> {
    while (await rest(INTERVALS_BETWEEN_LISTS * this.intervalMs, signal)) await this.refresh();
  }
}

export interface Unlisted {
  count: number;
  /** More than `count` where the tool's ids do not say which are meant. */
  candidates: KernelCard[];
}

/** The kernel's cards that no device accounts for. Counts decide, as a tool may give no bus id, or another than the kernel's. */
export function findUnlisted(cards: KernelCard[], devices: DeviceFacts[]): Unlisted {
  const onBus = cards.filter(({ physicalId }) => physicalId === undefined);
  const files = cards.filter(({ physicalId }) => physicalId !== undefined);
  // Two chips of one card can share an address.
  const addresses = new Set(devices.map(({ id, pciBusId }) => pciAddress(pciBusId) ?? id));
  const [lackingCards, lackingChips] = [onBus.length - addresses.size, files.length - devices.length];
  const candidates = [
    ...(lackingCards > 0 ? onBus.filter(({ name }) => !addresses.has(pciAddress(name) ?? name)) : []),
    ...(lackingChips > 0 ? files.filter((file) => !devices.some((one) => one.physicalId === file.physicalId)) : []),
  ];
  return { count: Math.max(0, lackingCards, lackingChips), candidates };
}

/** What is wrong when the tool, which has failed or not, leaves cards of the kernel's out. */
export function unlistedFailure(tool: string, { count, candidates }: Unlisted, failure?: ToolFailure): ToolFailure {
  const names = `${candidates.length > count ? 'among ' : ''}${candidates.map(({ name }) => name).join(', ')}`;
  const found = `the kernel has ${count} ${count === 1 ? 'device' : 'devices'} (${names})`;
  if (failure) return { ...failure, message: `${failure.message}, yet ${found} to measure` };
  return {
    kind: 'devices-unlisted',
    severity: 'warning',
    message: `${found} that ${tool} does not list`,
    remedy: `see in dmesg whether the driver could not start them, and check that the agent's container has every device; if they are left out on purpose, run poolstat-agent devices accept`,
  };
}
