import { join } from 'node:path';
import type { LinkKind } from '../../common/formats/links.js';
import type { AttributeFiles } from './attribute-files.js';
import { bigCount, type Count, type CounterRole, countOf, type MemberReading, type Speed } from './reading.js';
import { TrafficMeter } from './traffic-meter.js';

/** With the width at which each sticks. `hw_counters` varies by driver, and its `lifespan` is no counter. */
const COUNTERS: [file: string, CounterRole, bits?: number][] = [
  ['counters/symbol_error', 'error', 16],
  ['counters/port_rcv_errors', 'error', 16],
  ['counters/link_error_recovery', 'grave-error', 8],
  ['counters/local_link_integrity_errors', 'grave-error', 4],
  ['counters/excessive_buffer_overrun_errors', 'grave-error', 4],
  ['counters/link_downed', 'down', 8],
  ['counters/port_xmit_discards', 'discard', 16],
  ['counters/port_xmit_wait', 'wait', 32],
  ['hw_counters/out_of_buffer', 'discard'],
  ['hw_counters/packet_seq_err', 'retransmission'],
  ['hw_counters/local_ack_timeout_err', 'retransmission'],
  ['hw_counters/roce_adp_retrans', 'retransmission'],
];

interface TrafficFiles {
  received: string;
  sent: string;
  bytesEach: number;
}

/** They count words of four bytes, whatever the link's width. On old adapters they have 32 bits, and stick. */
const DATA_FILES: TrafficFiles = { received: 'counters/port_rcv_data', sent: 'counters/port_xmit_data', bytesEach: 4 };
/** EFA's counters belong to the port in newer kernels, and to the adapter in those from before 2021. */
const EFA_FOLDERS = ['hw_counters', '../../hw_counters'];
/** A bond gives the rate of one of its ports and the traffic of all. */
const MAX_BONDED_PORTS = 4;

/** Reads "400 Gb/sec (4X NDR)". */
function parseRate(text: string | undefined): Speed {
  const [, gigabits, lanes] = /^(\d+(?:\.\d+)?) Gb\/sec(?: \((\d+)X)?/.exec(text ?? '') ?? [];
  return { rateGbps: Number(gigabits) || undefined, width: Number(lanes) || undefined };
}

/** Reads "4: ACTIVE" or "2: Polling". */
function parseState(text: string | undefined): string | undefined {
  return /^\d+: (\w[\w ]{0,30})/.exec(text ?? '')?.[1];
}

/** One port under /sys/class/infiniband. Each read asks its firmware, so only state and traffic are read every time. */
export class RdmaPort {
  /** Undefined until it has been read. */
  kind: LinkKind | undefined;
  private efaFolder: string | undefined;
  private trafficFiles: TrafficFiles | undefined;
  private meter = new TrafficMeter();
  /** Undefined while it is not up. */
  private seldom: (Speed & { counts: Count[] }) | undefined;

  constructor(
    private readonly adapter: string,
    private readonly folder: string,
    private readonly files: AttributeFiles,
    private readonly nowMs: () => number,
  ) {}

  /** Undefined if it is gone. */
  async read(isSlowTurn: boolean): Promise<MemberReading | undefined> {
    const { seldom } = this;
    this.seldom = undefined;
    const text = await this.files.read(this.adapter, join(this.folder, 'state'), true);
    if (text === undefined) return undefined;
    this.kind ??= await this.readKind();
    const state = parseState(text);
    if (state === undefined) throw new Error(`${join(this.folder, 'state')} gives no state`);
    if (!state.startsWith('ACTIVE')) {
      this.meter = new TrafficMeter();
      const physical = parseState(await this.readQuietly('phys_state'));
      const cause = state === 'INIT' && physical === 'LinkUp' ? 'no subnet manager has set it up' : physical;
      return { state: 'down', detail: [state, cause].filter(Boolean).join(', ') };
    }
    this.seldom = seldom && !isSlowTurn ? seldom : await this.readSeldom();
    return { state: 'up', ...this.seldom, ...(await this.readTraffic(this.seldom)) };
  }

  private readCounter(file: string, hold: boolean = false): Promise<string | undefined> {
    return this.files.readCounter(this.adapter, join(this.folder, file), hold);
  }

  /** For files that some drivers refuse in some states. */
  private readQuietly(file: string): Promise<string | undefined> {
    return this.files.read(this.adapter, join(this.folder, file)).catch(() => undefined);
  }

  private async readKind(): Promise<LinkKind> {
    const layer = await this.files.read(this.adapter, join(this.folder, 'link_layer'));
    if (layer === 'Ethernet') return 'roce';
    for (const folder of layer === 'InfiniBand' ? [] : EFA_FOLDERS) {
      if ((await this.readCounter(`${folder}/rx_bytes`)) === undefined) continue;
      this.efaFolder = folder;
      return 'efa';
    }
    return 'infiniband';
  }

  private async readSeldom(): Promise<Speed & { counts: Count[] }> {
    const { efaFolder } = this;
    const counts: Count[] = [];
    for (const [file, role, bits] of efaFolder ? [[`${efaFolder}/rx_drops`, 'error'] as const] : COUNTERS) {
      counts.push(...countOf(file.split('/').at(-1)!, role, await this.readCounter(file), bits));
    }
    this.trafficFiles = efaFolder
      ? { received: `${efaFolder}/rx_bytes`, sent: `${efaFolder}/tx_bytes`, bytesEach: 1 }
      : DATA_FILES;
    return { ...parseRate(await this.readQuietly('rate')), counts };
  }

  private async readTraffic({ rateGbps, counts }: Speed & { counts: Count[] }): Promise<Partial<MemberReading>> {
    const files = this.trafficFiles;
    if (!files) return {};
    const stuck: Count[] = [];
    const readBytes = async (file: string): Promise<bigint | undefined> => {
      const text = await this.readCounter(file, true);
      const [count] = files === DATA_FILES ? countOf(file.split('/').at(-1)!, 'traffic', text, 32) : [];
      if (!count?.isSaturated) return bigCount(text, files.bytesEach);
      return void stuck.push(count);
    };
    const [received, sent] = [await readBytes(files.received), await readBytes(files.sent)];
    // A port that gives none is asked again at the next slow turn.
    if (received === undefined && sent === undefined && stuck.length === 0) this.trafficFiles = undefined;
    const mostBytesPerSecond = rateGbps && (MAX_BONDED_PORTS * rateGbps * 1e9) / 8;
    const traffic = this.meter.take({ atMs: this.nowMs(), received, sent }, mostBytesPerSecond);
    return { traffic, counts: [...counts, ...stuck] };
  }
}
