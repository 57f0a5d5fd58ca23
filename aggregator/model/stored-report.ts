import { Report } from '../../proto/generated/poolstat/v1/report.js';
import { decode } from '../../proto/rpc.js';

export interface StoredReport {
  toMs: number;
  /** The span that it counts for on the aggregator's clock, then the agent's bytes. Redis gets the two as one. */
  member: [span: Buffer, bytes: Uint8Array];
}

const TIME_BYTES = 6;

export function packStoredReport(fromMs: number, toMs: number, bytes: Uint8Array): StoredReport {
  const span = Buffer.allocUnsafe(2 * TIME_BYTES);
  span.writeUIntBE(toMs, 0, TIME_BYTES);
  span.writeUIntBE(fromMs, TIME_BYTES, TIME_BYTES);
  return { toMs, member: [span, bytes] };
}

export function unpackStoredReport(member: Buffer): Report {
  const report = decode(Report, member.subarray(2 * TIME_BYTES));
  report.toMs = member.readUIntBE(0, TIME_BYTES);
  report.fromMs = member.readUIntBE(TIME_BYTES, TIME_BYTES);
  return report;
}
