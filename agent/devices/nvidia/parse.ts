import { describeFailure, type Parsed, withUniqueIds } from '../device.js';
import { firstLine, pciAddress } from '../values.js';
import { parseFailure, parseInforomWarnings } from './failures.js';
import { type FullQuery, parseTextQuery, parseXmlQuery } from './full-query.js';
import { type Gpu, toDevice } from './gpu.js';
import { parseList } from './list.js';
import { parsePmon, processesByIndex } from './pmon.js';
import { parseSavedCsv } from './saved-csv.js';

/** Reads any saved output of nvidia-smi that the agent knows, telling its form from its content. */
export function parseNvidiaSmi(text: string): Parsed {
  const listed = parseList(text);
  const unreachable = listed.filter((gpu) => gpu.complaint);
  const query = parseQuery(text);
  const corrupted = parseInforomWarnings(text);
  const gpus = (query ? [...query.gpus, ...unreachable] : listed).map((gpu) => ({
    ...gpu,
    inforomCorrupted: corrupted.includes(pciAddress(gpu.cells.get('pci.bus_id')) ?? ''),
  }));
  const problems = [...unreachable.map(describeUnreachable), ...(query?.problems ?? [])];
  const failure = gpus.length === 0 ? parseFailure(text) : undefined;
  if (failure) problems.push(describeFailure(failure));
  else if (query?.cut) problems.push('the output seems to be cut short, so its last values were left out');
  else if (!query && gpus.length === 0) {
    problems.push(
      `this is not the output of nvidia-smi -q -x, -q, -L, pmon or a CSV query with its header (${firstLine(text) || 'it is empty'})`,
    );
  }
  return { devices: withUniqueIds(gpus.map(toDevice)), problems };
}

export function describeUnreachable(gpu: Gpu): string {
  const { facts, faults } = toDevice(gpu);
  return `cannot open GPU ${facts.pciBusId || facts.index}: ${faults[0]?.message}`;
}

function parseQuery(text: string): (FullQuery & { problems?: string[] }) | undefined {
  if (/<nvidia_smi_log\b|<gpu id=/.test(text)) return parseXmlQuery(text);
  if (/^\s*GPU [\da-f]{4,8}:[\da-f:.]+\s*$/im.test(text)) return parseTextQuery(text);
  const pmon = [...processesByIndex(parsePmon(text))];
  if (pmon.length > 0) {
    const gpus = pmon.map(([index, processes]) => ({ cells: new Map([['index', String(index)]]), processes }));
    return { gpus, cut: false };
  }
  return parseSavedCsv(text);
}
