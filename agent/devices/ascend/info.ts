import { bytesFromMib, celsius, percent, watts, wholeNumber } from '../values.js';

export interface ChipProcess {
  pid: number;
  memoryBytes: number | undefined;
}

/** One chip of `npu-smi info`. */
export interface Chip {
  cardId: number;
  /** The 950 has none. */
  chipId?: number;
  logicalId?: number;
  physicalId?: number;
  name: string;
  busId?: string;
  health: string;
  utilizationPercent?: number;
  memoryKind?: 'hbm' | 'ddr';
  memoryUsedBytes?: number;
  memoryTotalBytes?: number;
  temperatureCelsius?: number;
  powerWatts?: number;
  /** Undefined when no process table covers the chip. */
  processes?: ChipProcess[];
}

export interface Info {
  driverVersion: string;
  chips: Chip[];
  /** False when there is no table at all. */
  recognised: boolean;
  /** True when rows are missing or could not be read, so that there may be more chips. */
  damaged: boolean;
}

/** The labels of one header row, cell by cell. */
type Header = string[][];

const LABEL = /npu id|npu util\(%\)|process id in container|process (?:id|name|memory\S*)|[^\s(]+(?:\s?\([^)]*\))?/g;

/** A row's cells, or undefined for a rule, a log line or a row that is cut short. */
function cellsOf(line: string): string[] | undefined {
  const text = line.trim();
  if (!/^\|.*\|$/.test(text) || /^[|+=\-\s]*$/.test(text)) return undefined;
  return text
    .slice(1, -1)
    .split('|')
    .map((cell) => cell.trim());
}

function headerOf(cells: string[]): Header {
  return cells.map((cell) => (cell.toLowerCase().match(LABEL) ?? []).map((label) => label.replace(/\s?\(.*/, '')));
}

/** Pairs a row's values with the header's labels. A cell with too many or too few values gives none. */
function valuesOf(header: Header, cells: string[]): Map<string, string> | undefined {
  if (cells.length !== header.length) return undefined;
  const values = new Map<string, string>();
  header.forEach((labels, at) => {
    // "65099/ 65536" and "0    / 0" are each one value.
    const words: string[] = cells[at]!.replace(/\s*\/\s*/g, '/').match(/\S+/g) ?? [];
    const isText = labels.length === 1 || labels.at(-1) === 'name';
    if (isText) words.push(words.splice(labels.length - 1).join(' '));
    // Some versions leave the huge pages out of the rows of chips that have none.
    const fits = words.length === labels.length || (labels.at(-1) === 'hugepages-usage' && words.length === 2);
    if (fits) labels.forEach((label, place) => values.set(label, words[place] ?? ''));
  });
  return values;
}

/** HBM where the chip has any, else DDR. The pair on a chip's first row counts huge pages, and is not memory. */
function memoryOf(values: Map<string, string>): Pick<Chip, 'memoryKind' | 'memoryUsedBytes' | 'memoryTotalBytes'> {
  for (const [memoryKind, label] of [['hbm', 'hbm-usage'] as const, ['ddr', 'memory-usage'] as const]) {
    const pair = values.get(label)?.split('/');
    if (!pair) continue;
    const [memoryUsedBytes, memoryTotalBytes] = pair.length === 2 ? pair.map(bytesFromMib) : [];
    if (memoryTotalBytes) return { memoryKind, memoryUsedBytes, memoryTotalBytes };
    // HBM that cannot be read must not be replaced by the DDR beside it.
    if (memoryTotalBytes === undefined) break;
  }
  return {};
}

const cardOf = (values: Map<string, string> | undefined): number | undefined =>
  wholeNumber(values?.get('npu') ?? values?.get('npu id'));

/** A chip's first row has its health where the second has a bus id. */
function isFirstRow(values: Map<string, string>): boolean {
  return (
    cardOf(values) !== undefined &&
    /^[a-z][a-z ]{1,20}$/i.test(values.get('health') ?? '') &&
    values.get('health') !== 'NA'
  );
}

function chipOf(first: Map<string, string>, second: Map<string, string>, lower: Header): Chip | undefined {
  const chipId = wholeNumber(second.get('chip'));
  if (chipId === undefined && lower.flat().includes('chip')) return undefined;
  const busId = second.get('bus-id');
  return {
    cardId: cardOf(first)!,
    chipId,
    logicalId: wholeNumber(second.get('device') ?? first.get('npu id')),
    physicalId: wholeNumber(second.get('phy-id')),
    name: first.get('name') ?? '',
    busId: busId?.includes(':') ? busId : undefined,
    health: first.get('health')!,
    utilizationPercent: percent(second.get('aicore') ?? second.get('npu util')),
    ...memoryOf(second),
    temperatureCelsius: celsius(first.get('temp')),
    powerWatts: watts(first.get('power')),
  };
}

/** Reads `npu-smi info` by its two header rows. Of several tables in one text, it takes the last. */
export function parseInfo(text: string): Info {
  const all = text.split('\n');
  const isUpperHeader = (line: string): boolean =>
    /^\s*\|\s*NPU\b.*\bHealth\b/i.test(line) && cellsOf(line) !== undefined;
  const lines = all.slice(Math.max(0, all.findLastIndex(isUpperHeader)));
  const driverVersion = /npu-smi\s+\S+\s+Version:\s*([^\s|]+)\s*\|/.exec(text)?.[1] ?? '';
  if (!isUpperHeader(lines[0]!)) return { driverVersion, chips: [], recognised: false, damaged: false };

  const processesAt = lines.findIndex((line) => /^\s*\|\s*NPU\b.*Process id/i.test(line));
  const chipLines = processesAt < 0 ? lines : lines.slice(0, processesAt);
  const rows = chipLines.map(cellsOf).filter((cells) => cells !== undefined);
  const [upper = [], lower = []] = rows.splice(0, 2).map(headerOf);
  const chips: Chip[] = [];
  for (let at = 0; at < rows.length - 1; at++) {
    const [first, nextAsFirst] = [valuesOf(upper, rows[at]!), valuesOf(upper, rows[at + 1]!)];
    if (!first || !isFirstRow(first) || (nextAsFirst && isFirstRow(nextAsFirst))) continue;
    const second = valuesOf(lower, rows[at + 1]!);
    const chip = second && chipOf(first, second, lower);
    if (chip) chips.push(chip);
  }
  const framed = lines.filter((line) => /^\s*[|+]/.test(line));
  const closed = /^\s*\+[-=+]+\+\s*$/.test(framed.at(-1)!);
  if (processesAt >= 0) addProcesses(chips, lines.slice(processesAt), closed);
  const damaged = chips.length * 2 !== rows.length || (processesAt < 0 && !closed);
  return { driverVersion, chips, recognised: true, damaged };
}

function addProcesses(chips: Chip[], lines: string[], closed: boolean): void {
  const header = headerOf(cellsOf(lines[0]!) ?? []);
  if (!header.flat().includes('process id')) return;
  const rows = lines
    .slice(1)
    .map(cellsOf)
    .filter((cells) => cells !== undefined);
  const nameAt = header.findIndex(([label]) => label === 'process name');
  let understood = closed && rows.length > 0;
  const inDoubt = new Set<number | undefined>();
  for (const cells of rows) {
    // A process's name may hold the bar that divides cells.
    if (nameAt >= 0 && cells.length > header.length) cells.splice(nameAt, cells.length - header.length);
    const values = valuesOf(header, cells);
    const idleCard = /^No running processes found in NPU (\d+)$/.exec(cells[0]!)?.[1];
    const cardId = wholeNumber(idleCard) ?? cardOf(values);
    const pid = wholeNumber(values?.get('process id'));
    // A row that cannot be read may be anyone's, so no chip is known to be idle.
    const isReadable = idleCard !== undefined || (cardId !== undefined && pid !== undefined);
    understood &&= isReadable;
    if (!isReadable) inDoubt.add(cardId);
    for (const chip of chips.filter((each) => each.cardId === cardId)) {
      chip.processes ??= [];
      if (!pid || (chip.chipId ?? 0) !== (values?.has('chip') ? wholeNumber(values.get('chip')) : 0)) continue;
      chip.processes.push({ pid, memoryBytes: bytesFromMib(values?.get('process memory')) });
    }
  }
  // Part of a card's list must not pass for the whole.
  for (const chip of chips) if (inDoubt.has(chip.cardId)) chip.processes = undefined;
  if (understood) for (const chip of chips) chip.processes ??= [];
}
