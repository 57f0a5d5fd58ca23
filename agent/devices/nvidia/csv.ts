import { bytesFromMib, wholeNumber } from '../values.js';
import { complaintIn } from './failures.js';
import { canonicalField } from './fields.js';
import { type Cells, complaintOf, type Gpu, type GpuProcess, textOf } from './gpu.js';

const IDENTITY_FIELDS = ['index', 'pci.bus_id', 'uuid', 'serial'];
const TELLING_FIELDS =
  /^(timestamp|index|uuid|name|pid|driver_version|(pci|memory|utilization|temperature|power)\..+)$/;

/** The fields that a header line names, or undefined for any other line. */
export function parseHeader(line: string): string[] | undefined {
  const fields = line.split(',').map((cell) => canonicalField(cell.replace(/\[[^\]]*\]\s*$/, '').trim()));
  const named = fields.every((field) => /^[a-z][\w./-]*$/i.test(field));
  return named && fields.some((field) => TELLING_FIELDS.test(field)) ? fields : undefined;
}

/** Cells are never quoted, so a line with another count of them is no row: a warning, or part of a process's name. */
export function parseRow(line: string, fields: string[]): Cells | undefined {
  const texts = line.split(',');
  if (texts.length !== fields.length || !/\w/.test(line)) return undefined;
  return new Map(fields.map((field, at) => [field, texts[at]!.trim()]));
}

export interface Table {
  fields: string[];
  rows: Cells[];
  /** The row numbers at which a header came. */
  headersAt: number[];
  /** True when the text ends in the middle of a row, or may do. */
  cut: boolean;
}

/** Reads CSV by its header, or by `asked` for output without one. */
export function parseCsv(text: string, asked: string[] = []): Table {
  const table: Table = { fields: asked.map(canonicalField), rows: [], headersAt: [], cut: false };
  const lines = text.split('\n');
  lines.forEach((line, at) => {
    const header = parseHeader(line);
    if (header) {
      if (table.headersAt.push(table.rows.length) === 1 || header.length > 1) table.fields = header;
      return;
    }
    const unfinished = at === lines.length - 1 && line.trim() !== '';
    // "163" may be the start of "16384". A unit, or power's two decimals, shows that a number is whole.
    const whole = unfinished ? line.replace(/(?<=^|,)\s*\d+(\.\d?)?$/, ' ') : line;
    const row = parseRow(whole, table.fields);
    if (row) table.rows.push(row);
    table.cut ||= unfinished && (whole !== line || !row);
  });
  return table;
}

/** The later row, keeping the identity that a lost card no longer gives. */
export function supersede(earlier: Cells | undefined, later: Cells): Cells {
  if (!earlier) return later;
  const forgotten = [...IDENTITY_FIELDS, 'name'].filter((field) => !textOf(later, field) && textOf(earlier, field));
  if (forgotten.length === 0) return later;
  return new Map([...later, ...forgotten.map((field): [string, string] => [field, earlier.get(field)!])]);
}

/** Each card's last row, since nothing separates the samples of a loop. */
export function latestGpus({ rows: all, headersAt }: Table): Gpu[] {
  const rows = all.filter(
    (row) => !row.has('index') || wholeNumber(row.get('index')) !== undefined || complaintOf({ cells: row }),
  );
  const identity = IDENTITY_FIELDS.find((field) => rows.every((row) => textOf(row, field)));
  const latest = new Map<string | number, Cells>();
  const restarts = new Set(headersAt);
  let position = 0;
  rows.forEach((row, at) => {
    if (restarts.has(at) || position === wholeNumber(row.get('count'))) position = 0;
    const key = identity === undefined ? position : row.get(identity)!;
    latest.set(key, supersede(latest.get(key), row));
    position++;
  });
  return [...latest.values()].map((cells, at) => ({ cells: new Map([['index', String(at)], ...cells]) }));
}

/** The rows of `--query-compute-apps`, as cards with their processes. A card with none has no row. */
export function gpusWithProcesses({ rows }: Table): Gpu[] {
  const gpus = new Map<string, { cells: Cells; processes: Map<number, GpuProcess> }>();
  for (const row of rows) {
    const pid = wholeNumber(row.get('pid'));
    // A container without privileges is told that a MIG card has processes, but not which.
    if (!pid && !/^\[|^N\/A$/.test(row.get('pid') ?? '') && !complaintIn(row.get('pid') ?? '')) continue;
    const key = row.get('uuid') ?? row.get('pci.bus_id') ?? '';
    const gpu = gpus.get(key) ?? { cells: row, processes: new Map<number, GpuProcess>() };
    if (pid) gpu.processes.set(pid, { pid, memoryBytes: bytesFromMib(row.get('used_memory')) });
    gpus.set(key, gpu);
  }
  return [...gpus.values()].map(({ cells, processes }) => ({
    cells,
    processes: processes.size > 0 ? [...processes.values()] : undefined,
  }));
}
