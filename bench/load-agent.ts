import { type ClientHttp2Session, type ClientHttp2Stream, connect, type IncomingHttpHeaders } from 'node:http2';
import {
  IngestServiceDefinition,
  type StreamReportsRequest,
  type StreamReportsResponse,
} from '../proto/generated/poolstat/v1/ingest.js';
import { Report } from '../proto/generated/poolstat/v1/report.js';
import { encode, grpcMethod, PROTOCOL_VERSION } from '../proto/rpc.js';
import type { FleetNode } from './fleet.js';
import { type Certificate, urlOf } from './http.js';

const METHOD = grpcMethod(IngestServiceDefinition, IngestServiceDefinition.methods.streamReports);
const EPOCH = 'bench';
/** Of a backlog. */
const REPORTS_PER_BATCH = 10;
/** Before each gRPC message: a flag for compression, and its length. */
const PREFIX_BYTES = 5;

/**
 * Speaks the ingest protocol for one node over a connection of its own, and times the acknowledgements. It frames gRPC
 * by itself: ten thousand grpc-js clients would take much of the CPU that the aggregator is being measured on.
 */
export class LoadAgent {
  askedSpreadMs = 0;
  private readonly connection: ClientHttp2Session;
  private readonly stream: ClientHttp2Stream;
  private sequence = 0;
  private unread: Buffer | undefined;
  private failure: Error | undefined;
  private waiting: { resolve(response: StreamReportsResponse): void; reject(error: Error): void } | undefined;

  constructor(
    { grpc, certificate }: { grpc: string; certificate?: Certificate },
    key: string,
    private readonly node: FleetNode,
    private readonly intervalMs: number,
  ) {
    const fail = (error: Error): void => {
      this.failure ??= error;
      this.waiting?.reject(this.failure);
    };
    const failOnStatus = ({ 'grpc-status': status, 'grpc-message': message }: IncomingHttpHeaders): void => {
      if (status !== undefined) fail(new Error(`${node.name}'s stream ended: ${decodeURI(String(message))}`));
    };
    this.connection = connect(urlOf(grpc, certificate), { ca: certificate?.pem }).on('error', fail);
    this.stream = this.connection
      .request({
        ':method': 'POST',
        ':path': METHOD.path,
        'content-type': 'application/grpc',
        te: 'trailers',
        authorization: `Bearer ${key}`,
      })
      .on('data', (chunk: Buffer) => this.receive(chunk))
      .on('response', failOnStatus)
      .on('trailers', failOnStatus)
      .on('error', fail)
      .on('close', () => fail(new Error(`${node.name}'s stream was closed`)));
  }

  async connect(pool: string): Promise<void> {
    const { intervalMs, node } = this;
    const epochs = [{ id: EPOCH, pool, lastSequence: 0 }];
    const identity = { protocolVersion: PROTOCOL_VERSION, agentVersion: 'bench', instanceId: 'bench', simulated: true };
    await this.exchange({ hello: { ...identity, node: node.name, pool, intervalMs, epochs, labels: {} } });
  }

  /** Sends the reports that end after `fromMs` and up to `toMs`, and gives the longest wait for an acknowledgement. */
  async send(fromMs: number, toMs: number): Promise<number> {
    let longestMs = 0;
    while (fromMs < toMs) {
      const reports: Uint8Array[] = [];
      while (fromMs < toMs && reports.length < REPORTS_PER_BATCH) {
        reports.push(encode(Report, this.node.report(fromMs, (fromMs += this.intervalMs))));
      }
      const batch = { epoch: EPOCH, firstSequence: this.sequence + 1, reports, clockOffsetMs: 0 };
      this.sequence += reports.length;
      const startMs = performance.now();
      const { acknowledgement } = await this.exchange({ batch });
      longestMs = Math.max(longestMs, performance.now() - startMs);
      if (acknowledgement?.sequence !== this.sequence || acknowledgement.refusals.length > 0) {
        throw new Error(`${this.node.name} was not acknowledged: ${JSON.stringify(acknowledgement)}`);
      }
      this.askedSpreadMs = acknowledgement.spreadMs;
    }
    return longestMs;
  }

  close(): void {
    this.connection.destroy();
  }

  private exchange(request: StreamReportsRequest): Promise<StreamReportsResponse> {
    if (this.failure) return Promise.reject(this.failure);
    const message = METHOD.requestSerialize(request);
    const prefix = Buffer.allocUnsafe(PREFIX_BYTES).fill(0);
    prefix.writeUInt32BE(message.length, 1);
    this.stream.write(Buffer.concat([prefix, message]));
    return new Promise((resolve, reject) => (this.waiting = { resolve, reject }));
  }

  private receive(chunk: Buffer): void {
    let bytes = this.unread ? Buffer.concat([this.unread, chunk]) : chunk;
    while (bytes.length >= PREFIX_BYTES) {
      const end = PREFIX_BYTES + bytes.readUInt32BE(1);
      if (bytes.length < end) break;
      const response = METHOD.responseDeserialize(bytes.subarray(PREFIX_BYTES, end));
      bytes = bytes.subarray(end);
      // One with no epoch only says to keep waiting.
      if (response.acknowledgement?.epoch !== '') this.waiting?.resolve(response);
    }
    this.unread = bytes.length > 0 ? bytes : undefined;
  }
}
