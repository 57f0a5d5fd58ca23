import { Report } from '../../proto/generated/poolstat/v1/report.js';
import { decode } from '../../proto/rpc.js';

export interface StoredReport {
  toMs: number;
  /** The span that it counts for on the aggregator's clock, then the agent's bytes. */
  member: Buffer;
}

const TIME_BYTES = 6;

export function packStoredReport(fromMs: number, toMs: number, bytes: Uint8Array): StoredReport {
  const member = Buffer.allocUnsafe(2 * TIME_BYTES + bytes.length);
  member.writeUIntBE(toMs, 0, TIME_BYTES);
  member.writeUIntBE(fromMs, TIME_BYTES, TIME_BYTES);
  member.set(bytes, 2 * TIME_BYTES);
  return { toMs, member };
}

export function unpackStoredReport(member: Buffer): Report {
  const report = decode(Report, member.subarray(2 * TIME_BYTES));
  report.toMs = member.readUIntBE(0, TIME_BYTES);
  report.fromMs = member.readUIntBE(TIME_BYTES, TIME_BYTES);
  return report;
}
