import type { DeviceFacts } from '../../../../proto/generated/poolstat/v1/report.js';
import type { DeviceClaim } from '../../device-claims.js';
import type { GresConfig } from './gres-config.js';
import type { GresGrant } from './job.js';
import type { NodeGres } from './node.js';

/** All that decides what Slurm's indexes mean on this node. */
export interface GresSetup {
  config: GresConfig;
  /** Empty until the controller has described the node. */
  offered: readonly NodeGres[];
  devices: readonly DeviceFacts[];
}

/** The ids of the devices by Slurm's index. With none, they are in the order of the vendor's tool. */
interface Numbering {
  ids?: string[];
  guess?: string;
}

const KNOWN_FILE = /^\/dev\/(nvidia|v?davinci)\d+$|^nvidia\d+\/gi\d+$/;
const OTHER_VENDORS = /^(rsmi|oneapi|nrt)$/;

const minorOf = (card: DeviceFacts): number => card.minorNumber ?? card.index ?? 0;
const fileOf = (card: DeviceFacts): string => `/dev/nvidia${minorOf(card)}`;
const cardsOf = ({ devices }: GresSetup): DeviceFacts[] => devices.filter(({ vendor }) => vendor === 'nvidia');
const totalOf = ({ offered }: GresSetup, name: string): number =>
  offered.reduce((sum, gres) => sum + (gres.name === name ? gres.count : 0), 0);

/** Slurm takes the types in the order of the node's Gres, and each type's files in the order of gres.conf. */
function listedFiles({ config, offered }: GresSetup, name: string): string[] {
  const rank = (type: string): number => offered.findIndex((gres) => gres.name === name && gres.type === type);
  const lines = config.lines.filter((line) => line.name === name);
  const ordered = lines.some(({ type }) => rank(type) < 0) ? lines : lines.sort((a, b) => rank(a.type) - rank(b.type));
  return ordered.flatMap(({ files }) => files);
}

/** Slurm keeps the detected cards that gres.conf names, and makes up each type's count from the lowest files. */
function detectedCards(setup: GresSetup): DeviceFacts[] {
  const byFile = cardsOf(setup).sort((a, b) => minorOf(a) - minorOf(b));
  const files = listedFiles(setup, 'gpu');
  const kept = byFile.filter((card) => files.includes(fileOf(card)));
  for (const { type, count } of setup.offered.filter(({ name }) => name === 'gpu')) {
    const fits = ({ model }: DeviceFacts): boolean =>
      model.toLowerCase().replaceAll(' ', '_').includes(type.toLowerCase());
    const lacking = Math.min(count - (type ? kept.filter(fits).length : 0), totalOf(setup, 'gpu') - kept.length);
    kept.push(...byFile.filter((card) => fits(card) && !kept.includes(card)).slice(0, Math.max(0, lacking)));
  }
  return kept.length === 0 || kept.length < totalOf(setup, 'gpu')
    ? byFile
    : byFile.filter((card) => kept.includes(card));
}

/** Whether it makes no difference how Slurm found the cards: it has them all, and their two orders agree. */
function isUnambiguous(setup: GresSetup, name: string): boolean {
  const { devices } = setup;
  const isInOrder = devices.every((card, at) => (card.minorNumber ?? card.physicalId ?? at) === at);
  return isInOrder && [0, devices.length].includes(totalOf(setup, name));
}

function numberingOf(setup: GresSetup, name: string): Numbering {
  const { autoDetect, missing } = setup.config;
  const cards = cardsOf(setup);
  if (name === 'gpu' && cards.length > 0) {
    // NVML's order is nvidia-smi's, with MIG instances in place of their card. The other plugin sorts by file.
    if (autoDetect === 'nvml' && cards.some(({ slices }) => slices.length > 0)) return {};
    const detected = detectedCards(setup);
    if (autoDetect === 'nvml') return { ids: cards.filter((card) => detected.includes(card)).map(fileOf) };
    if (autoDetect === 'nvidia') return { ids: detected.map(fileOf) };
  }
  const files = listedFiles(setup, name);
  const isListed = autoDetect === 'off' || cards.length === 0;
  if (isListed && files.length > 0 && files.every((file) => KNOWN_FILE.test(file))) return { ids: files };
  return isUnambiguous(setup, name)
    ? {}
    : { guess: missing ?? "gres.conf does not say which of this host's devices it is" };
}

/** A line's count is spread evenly over its files, and the node's over all its GPUs. */
function unitsOffered(setup: GresSetup, name: string, file: string): number | undefined {
  const lines = setup.config.lines.filter((line) => line.name === name);
  const own = lines.find(({ files }) => files.includes(file));
  if (own?.count) return own.count / own.files.length;
  const total = totalOf(setup, name) || lines.reduce((sum, { count = 0 }) => sum + count, 0);
  const gpus = totalOf(setup, 'gpu') || listedFiles(setup, 'gpu').length || cardsOf(setup).length;
  return total > 0 && gpus > 0 ? total / gpus : undefined;
}

/** Turns Slurm's indexes into claims. */
export function claimsOf(grants: readonly GresGrant[], setup: GresSetup): DeviceClaim[] {
  return grants.flatMap(({ name, index, taken, offered }): DeviceClaim[] => {
    const kind = name === 'npu' ? name : 'gpu';
    if (kind === 'gpu' && OTHER_VENDORS.test(setup.config.autoDetect)) return [];
    // It matches no device, and so is reported.
    if (index === undefined) return [{ id: `a ${name} that Slurm counts but has no File for` }];
    const { ids, guess } = numberingOf(setup, kind);
    const id = ids ? (ids[index] ?? `${kind} ${index} of Slurm`) : `gres:${kind}:${index}`;
    if (taken === undefined) return [{ id, guess }];
    const units = offered ?? unitsOffered(setup, name, id);
    if (units !== undefined) return [{ id, share: taken / units, guess }];
    return [{ id, mayOverlap: true, guess: `Slurm does not say how many ${name} units the card has` }];
  });
}
