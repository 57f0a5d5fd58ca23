// A saved table may have been through a spreadsheet or a script. What cannot be read as the tool wrote it is named.
import { counted } from '../../../common/formats/quantities.js';
import { firstLine, wholeNumber } from '../values.js';
import { readCounters } from './counters.js';
import { gpusWithProcesses, latestGpus, parseCsv, parseHeader, parseRow } from './csv.js';
import { isWantedField } from './fields.js';
import type { FullQuery } from './full-query.js';

interface SavedCsv extends FullQuery {
  problems: string[];
}

const PROCESS_MEMORY = 'used_memory';
/** A word for something that the agent reads. */
const TELLING_WORD = /util|mem|temp|pow|watt|clock|uuid|model|name|index|^(gpu)?_?(id|idx)?$/i;
/** The tool's other fields that hold such a word: a path under one of its subjects, or one of a few plain names. */
const OTHER_FIELD = /^((?!gpu\.)[a-z][a-z\d_]*\.[a-z\d].*|hostname|process_name)$/;

/** Undefined for text with no header line. */
export function parseSavedCsv(saved: string): SavedCsv | undefined {
  const text = saved.replace(/^(Unable to determine|WARNING:|No devices).*$/gm, '');
  const table = parseCsv(text);
  if (table.fields.length === 0) return undefined;

  const lines = text.split('\n');
  const header = lines.findLast((line) => parseHeader(line)?.join() === table.fields.join())!;
  const titles = header.split(',').map((title) => title.trim());
  const foreign = table.fields.filter((field, at) => isReworded(field) || hasOtherUnit(field, titles[at]!));
  table.rows = table.rows.map((row) => new Map([...row].filter(([field]) => !foreign.includes(field))));

  const problems: string[] = [];
  if (foreign.length > 0) {
    const named = titles.filter((_, at) => foreign.includes(table.fields[at]!)).join(', ');
    problems.push(`columns that nvidia-smi does not name this way were left out: ${named}`);
  }
  const unread = unreadRows(table.cut ? lines.slice(0, -1) : lines);
  if (unread.length > 0) {
    const example = firstLine(unread[0]!);
    problems.push(`left out ${counted(unread.length, 'row')} that nvidia-smi would not write, such as: ${example}`);
  }
  const gpus = table.fields.includes('pid') ? gpusWithProcesses(table) : latestGpus(table);
  return { gpus, cut: table.cut, problems };
}

function isReworded(field: string): boolean {
  return TELLING_WORD.test(field) && !isWantedField(field) && field !== PROCESS_MEMORY && !OTHER_FIELD.test(field);
}

/** Bare numbers under "memory.used [GiB]" would pass for MiB. */
function hasOtherUnit(field: string, title: string): boolean {
  const unit = /\[(.+)\]$/.exec(title)?.[1];
  const counter = field === PROCESS_MEMORY ? 'memory.used' : field;
  const reads = (cell: string): boolean => Object.values(readCounters(new Map([[counter, cell]]))).some(Boolean);
  return unit !== undefined && reads('1') && !reads(`1 ${unit}`);
}

/** Lines of values under a header that have another count of cells, or an index or a pid such as 0.0. */
function unreadRows(lines: string[]): string[] {
  let fields: string[] | undefined;
  return lines.filter((line) => {
    const header = parseHeader(line);
    fields = header ?? fields;
    // A shell's prompt, with the command on it, is no row.
    if (header || !fields || !line.includes(',') || !/\d/.test(line) || line.includes('--query')) return false;
    const row = parseRow(line, fields);
    const ids = [row?.get('index') ?? '', row?.get('pid') ?? ''];
    return !row || ids.some((id) => /^["']?\d/.test(id) && wholeNumber(id) === undefined);
  });
}
