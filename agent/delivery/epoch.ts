import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeFileAtomically } from '../../common/data-dir.js';
import { decodeRecords, encodeRecord, reportIn } from './records.js';
import { FileSegment, type Segment } from './segment.js';

/** What an epoch's `epoch` file holds, as JSON in a record. */
export interface EpochHeader {
  pool: string;
  bootId: string;
  /** Its reports' times are the monotonic clock plus this. */
  baseMs: number;
  /** What puts those times on the aggregator's clock; unknown until the first welcome. */
  offsetMs?: number;
  /** These outlast its segments, so that reports dropped unsent can still be declared. */
  lastSequence: number;
  lastToMs: number;
}

/** One run of reports: a folder named ORDINAL-ID, with its header and its segments. */
export class Epoch {
  readonly folder: string;
  readonly segments: Segment[] = [];
  /** Known only once an aggregator has said so. */
  acknowledged = 0;

  constructor(
    spoolDir: string,
    readonly ordinal: number,
    readonly id: string,
    readonly header: EpochHeader,
  ) {
    this.folder = join(spoolDir, `${ordinal}-${id}`);
  }

  /** Undefined for anything that is not an epoch's folder. Without its header, it is taken to be in `fallbackPool`. */
  static load(spoolDir: string, name: string, fallbackPool: string): Epoch | undefined {
    const match = /^(\d+)-([0-9a-f]{16})$/.exec(name);
    if (!match) return undefined;
    const header: EpochHeader = { pool: fallbackPool, bootId: '', baseMs: 0, lastSequence: 0, lastToMs: 0 };
    const epoch = new Epoch(spoolDir, Number(match[1]), match[2]!, header);
    const names = readdirSync(epoch.folder);
    if (names.includes('epoch')) {
      const [record] = decodeRecords(epoch.id, readFileSync(join(epoch.folder, 'epoch')));
      if (record) Object.assign(header, JSON.parse(record.payload.toString()));
    }
    epoch.segments.push(...names.flatMap((file) => FileSegment.existing(epoch.folder, file) ?? []));
    epoch.segments.sort((a, b) => a.firstSequence - b.firstSequence);
    for (const segment of epoch.segments.toReversed()) {
      const last = decodeRecords(epoch.id, segment.read(0)).at(-1);
      if (!last) continue;
      if (last.sequence > header.lastSequence) {
        header.lastSequence = last.sequence;
        header.lastToMs = reportIn(last.payload)?.toMs ?? segment.fromMs;
      }
      break;
    }
    return epoch;
  }

  /** On its own clock. */
  get fromMs(): number {
    return this.segments[0]?.fromMs ?? this.header.lastToMs;
  }

  /** The aggregator's clock less the monotonic one, as it was last known during this epoch. */
  get anchorMs(): number {
    return this.header.baseMs + (this.header.offsetMs ?? 0);
  }

  /** Written twice over, so that damage to one copy loses nothing. */
  save(): void {
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    const record = encodeRecord(this.id, 0, Buffer.from(JSON.stringify(this.header)));
    writeFileAtomically(join(this.folder, 'epoch'), Buffer.concat([record, record]));
  }
}
