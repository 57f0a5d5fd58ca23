import type { Logger } from '../../../common/log.js';
import { DETAILS_INTERVAL_MS, ifFresh, type Timed, timed } from '../timing.js';
import type { ToolResult } from '../tool.js';
import { firstLine } from '../values.js';
import { gpusWithProcesses, parseCsv } from './csv.js';
import type { Ask } from './details.js';
import { isAnswer } from './failures.js';
import { type Gpu, type GpuProcess, textOf } from './gpu.js';
import { parsePmon, processesByIndex } from './pmon.js';

// Without process_name: it can be a whole command line, and a newline in it would forge a row.
const FIELDS = ['gpu_uuid', 'pid', 'used_memory'];
export const PROCESS_QUERY = [`--query-compute-apps=${FIELDS.join(',')}`, '--format=csv,noheader,nounits'];
export const PMON_QUERY = ['pmon', '-c', '1', '-s', 'um'];

/** Drivers up to 550 say that pmon takes no more cards than this. */
const PMON_MAX_CARDS = 4;

/** Idle cards print nothing, so an answer that is not understood would pass for idle cards. */
function isProcessList(output: string): boolean {
  const { rows, cut } = parseCsv(output, FIELDS);
  // Wrappers and preloaded libraries print lines of their own.
  const complaints = /^\W*(Not Supported|N\/A|Unknown Error|Insufficient Permissions|Unable to|Failed to)/im;
  const lost = output.split('\n').filter((line) => line.startsWith('GPU-')).length > rows.length;
  return !cut && !lost && !complaints.test(output);
}

/** The processes on each card. The list is asked for anew each time, as a loop of it is silent when all are idle. */
export class Processes {
  private compute: Timed<Gpu[]> | undefined;
  private readonly pmon = new Map<number, Timed<GpuProcess[]>>();
  private pmonRetryMs = 0;

  constructor(
    private readonly intervalMs: number,
    private readonly log: Logger,
  ) {}

  get askedMs(): number | undefined {
    return this.compute && this.compute.atMs - this.compute.tookMs;
  }

  /** Returns the tool's answer if it was no list. */
  async refreshList(ask: Ask): Promise<ToolResult | undefined> {
    const askedMs = performance.now();
    const result = await ask(PROCESS_QUERY);
    const good = isAnswer(result) && isProcessList(result.output);
    this.compute = good ? timed(gpusWithProcesses(parseCsv(result.output, FIELDS)), askedMs) : undefined;
    return good ? undefined : result;
  }

  /** Only pmon gives utilisation by process. It takes a second, so it runs only for the cards that are shared. */
  async refreshUtilization(run: Ask, indexes: number[]): Promise<void> {
    for (const index of this.pmon.keys()) if (!indexes.includes(index)) this.pmon.delete(index);
    for (let at = 0; at < indexes.length && performance.now() >= this.pmonRetryMs; at += PMON_MAX_CARDS) {
      const askedMs = performance.now();
      const result = await run([...PMON_QUERY, '-i', indexes.slice(at, at + PMON_MAX_CARDS).join(',')]);
      const cards = processesByIndex(parsePmon(result.output));
      for (const [index, processes] of cards) this.pmon.set(index, timed(processes, askedMs));
      if (cards.size > 0) continue;
      this.log.debug('nvidia-smi pmon failed', { reason: result.failure?.message ?? firstLine(result.output) });
      this.pmonRetryMs = performance.now() + DETAILS_INTERVAL_MS;
    }
  }

  /** Undefined when there is no recent list. */
  of({ cells }: Gpu): GpuProcess[] | undefined {
    const list = ifFresh(this.compute, this.intervalMs)?.value;
    const own = list?.find((gpu) => gpu.cells.get('uuid') === cells.get('uuid'));
    // A process on a card that is not named may be on this one.
    const hasUnplaced = list?.some((gpu) => textOf(gpu.cells, 'uuid') === undefined);
    if (!list || hasUnplaced || (own && !own.processes)) return undefined;
    const compute = own?.processes ?? [];
    const watched = ifFresh(this.pmon.get(Number(cells.get('index'))), this.intervalMs)?.value ?? [];
    return [
      ...compute.map((process) => ({
        ...process,
        utilizationPercent: watched.find(({ pid }) => pid === process.pid)?.utilizationPercent,
      })),
      ...watched.filter(({ pid, graphicsOnly }) => graphicsOnly && !compute.some((process) => process.pid === pid)),
    ];
  }
}
