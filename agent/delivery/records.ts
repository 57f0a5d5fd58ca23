import { createHash } from 'node:crypto';
import { Report } from '../../proto/generated/poolstat/v1/report.js';

/** A record is: magic (4 bytes), checksum (4), sequence (4), payload length (4), payload. Integers are big-endian. */
const MAGIC = Buffer.from('PSR1');
const HEADER_BYTES = 16;

export interface SpoolRecord {
  sequence: number;
  payload: Buffer;
}

/** Salted with the epoch, so that a workload's label cannot pass for a record when we search past damage. */
function checksum(epoch: string, rest: Buffer): number {
  return createHash('sha256').update(epoch).update(rest).digest().readUInt32BE(0);
}

export function encodeRecord(epoch: string, sequence: number, payload: Uint8Array): Buffer {
  const record = Buffer.allocUnsafe(HEADER_BYTES + payload.length);
  MAGIC.copy(record);
  record.writeUInt32BE(sequence, 8);
  record.writeUInt32BE(payload.length, 12);
  record.set(payload, HEADER_BYTES);
  record.writeUInt32BE(checksum(epoch, record.subarray(8)), 4);
  return record;
}

/** Every intact record. Damage costs only the records that it touches. */
export function decodeRecords(epoch: string, bytes: Buffer): SpoolRecord[] {
  const records: SpoolRecord[] = [];
  let at = bytes.indexOf(MAGIC);
  while (at >= 0 && at + HEADER_BYTES <= bytes.length) {
    const end = at + HEADER_BYTES + bytes.readUInt32BE(at + 12);
    const intact = end <= bytes.length && checksum(epoch, bytes.subarray(at + 8, end)) === bytes.readUInt32BE(at + 4);
    if (intact) records.push({ sequence: bytes.readUInt32BE(at + 8), payload: bytes.subarray(at + HEADER_BYTES, end) });
    at = bytes.indexOf(MAGIC, intact ? end : at + 1);
  }
  return records;
}

/** Undefined for a record that has a right checksum and is still no report. The aggregator refuses it alone. */
export function reportIn(payload: Uint8Array): Report | undefined {
  try {
    return Report.decode(payload);
  } catch {
    return undefined;
  }
}
