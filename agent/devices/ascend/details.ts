import { messageOf } from '../../../common/errors.js';
import { MINUTE_MS } from '../../../common/units.js';
import type { SliceFacts } from '../../../proto/generated/poolstat/v1/report.js';
import { namesIn } from '../folders.js';
import { DETAILS_INTERVAL_MS } from '../timing.js';
import { type DetailedChip, deviceIdOf, isHealthy } from './chip.js';
import type { Chip, ChipProcess } from './info.js';
import {
  type ChipIds,
  parseBoardPower,
  parseHealthErrors,
  parseMap,
  parsePhysicalId,
  parseProcessMemory,
  parseVnpus,
} from './queries.js';

/** The table lists no more processes than this for one chip. */
const TABLE_MAX_PROCESSES = 8;

/** One more call of `npu-smi info`, for something that the table lacks. */
interface Query<T> {
  args: string[];
  /** The answer also lapses as soon as this changes. */
  version: string;
  everyMs: number;
  /** A reading is unknown once its query fails. Any other answer stands until there is a new one. */
  isReading?: boolean;
  parse(output: string): T;
}

interface Answer {
  value: unknown;
  /** True when the latest call gave nothing that could be read. */
  failed: boolean;
  version: string;
  atMs: number;
}

const card = (chip: Chip): string[] => ['-i', String(chip.cardId)];
// The 950 has no chip ids, and refuses -c.
const cardAndChip = (chip: Chip): string[] => [
  ...card(chip),
  ...(chip.chipId === undefined ? [] : ['-c', `${chip.chipId}`]),
];

/** What the table lacks: ids, error codes, vNPUs, a 310P's power and the processes past the eighth. */
export class Details {
  private answers = new Map<string, Answer>();
  private chips: Chip[] = [];
  private deviceNodes: string[] = [];
  private deviceNodesProblem: string | undefined;
  private done = false;

  constructor(
    private readonly devRoot: string,
    private readonly intervalMs: number,
  ) {}

  /** False until every query has been tried once. */
  get settled(): boolean {
    return this.done;
  }

  /** Runs the queries that are due, the most overdue first, while `ask` is willing. */
  async refresh(chips: Chip[], ask: (args: string[]) => Promise<string | undefined>): Promise<void> {
    this.chips = chips;
    try {
      this.deviceNodes = (await namesIn(this.devRoot)).filter((name) => /^v?davinci\d+$/.test(name));
      this.deviceNodesProblem = undefined;
    } catch (error) {
      this.deviceNodesProblem = `vNPUs and physical ids may be missed (${messageOf(error)})`;
    }
    const queries = new Map(
      [...this.idQueries(), ...chips.flatMap((chip) => Object.values(this.queriesOf(chip)))]
        .filter((query) => query !== undefined)
        .map((query) => [query.args.join(' '), query]),
    );
    this.answers = new Map([...this.answers].filter(([key]) => queries.has(key)));
    const dueMs = (key: string, { version, everyMs }: Query<unknown>): number => {
      const answer = this.answers.get(key);
      if (answer?.version !== version) return 0;
      return answer.atMs + (answer.failed ? Math.min(everyMs, DETAILS_INTERVAL_MS) : everyMs);
    };
    const due = [...queries].filter((entry) => dueMs(...entry) <= performance.now());
    for (const [key, query] of due.sort((a, b) => dueMs(...a) - dueMs(...b))) {
      const output = await ask(['info', ...query.args]);
      if (output === undefined) break;
      const parsed = query.parse(output);
      const value = parsed ?? (query.isReading ? undefined : this.answers.get(key)?.value);
      this.answers.set(key, { value, failed: parsed === undefined, version: query.version, atMs: performance.now() });
    }
    this.done ||= this.answers.size === queries.size;
  }

  /** What may be left out of `complete`'s lists. */
  problems(chips: Chip[]): string[] {
    const which = (isAffected: (chip: Chip) => boolean): string => chips.filter(isAffected).map(deviceIdOf).join(', ');
    const undivided = which((chip) => this.hasFailed(this.queriesOf(chip).vnpus));
    const crowded = which((chip) => this.hasFailed(this.queriesOf(chip).processes));
    return [
      this.deviceNodesProblem,
      undivided && `vNPUs may be missed on ${undivided}: npu-smi info -t info-vnpu failed`,
      crowded && `only ${TABLE_MAX_PROCESSES} processes are known on ${crowded}: npu-smi info -t proc-mem failed`,
    ].filter((problem): problem is string => Boolean(problem));
  }

  complete(chips: Chip[]): DetailedChip[] {
    const ids = this.idQueries().flatMap((query) => this.answer(query) ?? []);
    return chips.map((chip) => {
      const own = ids.filter((each) => deviceIdOf(each) === deviceIdOf(chip));
      const id = (name: 'logicalId' | 'physicalId'): number | undefined =>
        [chip, ...own].map((each) => each[name]).find((value) => value !== undefined);
      const { health, power, vnpus, processes } = this.queriesOf(chip);
      const slices = this.answer(vnpus);
      const mayBeDivided = vnpus !== undefined && slices?.length !== 0;
      const more = this.recent(processes)?.get(chip.chipId ?? 0) ?? [];
      const isNew = ({ pid }: ChipProcess): boolean => !chip.processes?.some((process) => process.pid === pid);
      return {
        ...chip,
        logicalId: id('logicalId'),
        physicalId: id('physicalId'),
        healthErrors: this.answer(health),
        powerWatts: chip.powerWatts ?? this.recent(power),
        slices,
        // The driver prints 0 for a chip that is divided, however busy its slices are.
        utilizationPercent: mayBeDivided && chip.utilizationPercent === 0 ? undefined : chip.utilizationPercent,
        processes: chip.processes && [...chip.processes, ...more.filter(isNew)],
      };
    });
  }

  private idQueries(): Query<ChipIds[] | undefined>[] {
    const shared = { version: this.chips.map(deviceIdOf).join(), everyMs: 12 * DETAILS_INTERVAL_MS };
    const unlessEmpty = (ids: ChipIds[]): ChipIds[] | undefined => (ids.length > 0 ? ids : undefined);
    const map = { ...shared, args: ['-m'], parse: (output: string) => unlessEmpty(parseMap(output)) };
    if (this.chips.every((chip) => chip.physicalId !== undefined)) return [map];
    const remaps = this.deviceNodes
      .filter((name) => name.startsWith('davinci'))
      .map((name) => Number(name.slice('davinci'.length)))
      .map((physicalId) => ({
        ...shared,
        args: ['-t', 'phyid-remap', '-p', String(physicalId)],
        parse: (output: string) => unlessEmpty([parsePhysicalId(output, physicalId) ?? []].flat()),
      }));
    return [map, ...remaps];
  }

  private queriesOf(chip: Chip): {
    health?: Query<string>;
    power?: Query<number | undefined>;
    vnpus?: Query<SliceFacts[] | undefined>;
    processes?: Query<Map<number, ChipProcess[]> | undefined>;
  } {
    const query = <T>(
      args: string[],
      parse: (output: string) => T,
      everyMs: number,
      version: string = '',
    ): Query<T> => ({
      args: ['-t', ...args],
      parse,
      everyMs,
      version,
    });
    const vnpuNodes = this.deviceNodes.filter((name) => name.startsWith('v')).join();
    // The figure is the whole board's, so it goes to the first chip, as the table does for an A3.
    const lacksPower = chip.name.includes('310P') && chip.chipId === 0 && chip.powerWatts === undefined;
    const parseProcesses = (output: string): Map<number, ChipProcess[]> | undefined => {
      const byChip = parseProcessMemory(output);
      return byChip.size > 0 ? byChip : undefined;
    };
    const full = (chip.processes?.length ?? 0) >= TABLE_MAX_PROCESSES;
    return {
      health: isHealthy(chip)
        ? undefined
        : query(['health', ...cardAndChip(chip)], parseHealthErrors, MINUTE_MS, chip.health),
      power: lacksPower
        ? { ...query(['common', ...card(chip)], parseBoardPower, 3 * this.intervalMs), isReading: true }
        : undefined,
      vnpus: vnpuNodes
        ? query(['info-vnpu', ...cardAndChip(chip)], parseVnpus, DETAILS_INTERVAL_MS, vnpuNodes)
        : undefined,
      processes: full ? { ...query(['proc-mem', ...card(chip)], parseProcesses, 0), isReading: true } : undefined,
    };
  }

  private hasFailed(query: Query<unknown> | undefined): boolean {
    return query !== undefined && this.answers.get(query.args.join(' '))?.failed === true;
  }

  private answer<T>(query: Query<T> | undefined): T | undefined {
    return query && (this.answers.get(query.args.join(' '))?.value as T | undefined);
  }

  /** For readings, which go stale where ids do not. */
  private recent<T>(query: Query<T> | undefined): T | undefined {
    const atMs = (query && this.answers.get(query.args.join(' '))?.atMs) ?? -Infinity;
    const limitMs = (query?.everyMs ?? 0) + Math.max(3 * this.intervalMs, MINUTE_MS / 4);
    return performance.now() - atMs <= limitMs ? this.answer(query) : undefined;
  }
}
