import { Client, type ClientDuplexStream } from '@grpc/grpc-js';
import { type Address, formatAddress } from '../../common/address.js';
import type { Connection } from '../../common/connection.js';
import { PoolstatError } from '../../common/errors.js';
import { fromGrpcError } from '../../common/grpc-status.js';
import {
  type Acknowledgement,
  type Hello,
  IngestServiceDefinition,
  type StreamReportsRequest,
  type StreamReportsResponse,
  type Welcome,
} from '../../proto/generated/poolstat/v1/ingest.js';
import { grpcMethod } from '../../proto/rpc.js';
import type { ReportLog, ReportReader } from './report-log.js';

const METHOD = grpcMethod(IngestServiceDefinition, IngestServiceDefinition.methods.streamReports);

const CHANNEL_OPTIONS = {
  'grpc.keepalive_time_ms': 30_000,
  'grpc.keepalive_timeout_ms': 20_000,
  'grpc.enable_channelz': 0,
  // The spool is our retry buffer.
  'grpc.enable_retries': 0,
};

export interface StreamOptions {
  address: Address;
  connection: Connection;
  hello: Hello;
  reports: ReportLog;
  /** Pings do not reveal a stuck aggregator; its silence after a message does. */
  answerTimeoutMs: number;
  onWelcome(cursors: Map<string, number>): void;
  onAcknowledged(acknowledgement: Acknowledgement): void;
  onLost(reports: number): void;
}

interface InFlight {
  epoch: string;
  lastSequence: number;
  bytes: number;
  sentAtMs: number;
}

/** One connection's worth of delivery: a hello, a welcome, then reports in order from the stored cursors. */
export class ReportStream {
  /** Resolves with the failure that ended the stream, or undefined if it ended on purpose. */
  readonly ended: Promise<PoolstatError | undefined>;
  private readonly call: ClientDuplexStream<StreamReportsRequest, StreamReportsResponse>;
  private finish: (failure?: PoolstatError) => void = () => undefined;
  private open = true;
  private readonly openedAtMs = performance.now();
  private deadline: NodeJS.Timeout | undefined;
  /** The epochs still to send, and how far each has been sent. Undefined until the welcome. */
  private unsent: { id: string; sent: number; reader: ReportReader }[] | undefined;
  private inFlight: InFlight[] = [];
  private windowBytes = 0;
  private liveSequence = 0;

  constructor(private readonly options: StreamOptions) {
    const { address, connection, hello } = options;
    const target = formatAddress(address);
    // Otherwise a new stream would be given the old connection, even one that has gone silent. A simulated fleet shares one.
    const pool = { 'grpc.use_local_subchannel_pool': hello.simulated ? 0 : 1 };
    const client = new Client(target, connection.credentials, { ...CHANNEL_OPTIONS, ...pool, ...connection.options });
    const { path, requestSerialize, responseDeserialize } = METHOD;
    this.call = client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize, connection.metadata);
    this.ended = new Promise((resolve) => {
      this.finish = (failure): void => {
        this.open = false;
        clearTimeout(this.deadline);
        resolve(failure);
        this.call.cancel();
        client.close();
      };
    });
    this.call.on('error', (error) => this.finish(fromGrpcError(error, target)));
    this.call.on('end', () => this.finish());
    this.call.on('data', ({ welcome, acknowledgement }: StreamReportsResponse) => {
      if (!this.open) return;
      if (welcome) this.resume(welcome);
      if (acknowledgement) this.settle(acknowledgement);
    });
    this.send({ hello });
    this.expectAnswer();
  }

  /** Sends what the window allows. If the newest report is behind others, it also goes ahead as the live view. */
  pump(): void {
    const { reports, hello } = this.options;
    if (!this.unsent || !this.open) return;
    const newest = reports.epochs().at(-1)!;
    // The aggregator has cursors only for the epochs of the hello.
    if (newest.id !== hello.epochs.at(-1)!.id) return this.finish();

    let room = this.windowBytes - this.inFlight.reduce((sum, { bytes }) => sum + bytes, 0);
    while (room > this.windowBytes / 4 || this.inFlight.length === 0) {
      const epoch = this.unsent[0]!;
      // Half a window at a time, so that one batch travels while the other commits.
      const run = epoch.reader.next(Math.min(room, this.windowBytes / 2));
      if (!run) {
        if (epoch.id === newest.id && this.inFlight.length <= 1) return;
        if (epoch.id === newest.id) break;
        this.unsent.shift();
        continue;
      }
      if (run.firstSequence > epoch.sent + 1) this.options.onLost(run.firstSequence - epoch.sent - 1);
      epoch.sent = run.firstSequence + run.reports.length - 1;
      const bytes = run.reports.reduce((sum, report) => sum + report.length, 0);
      room -= bytes;
      this.send({ batch: { epoch: epoch.id, ...run, clockOffsetMs: reports.clockOffsetMs(epoch.id) } });
      if (this.inFlight.length === 0) this.expectAnswer();
      this.inFlight.push({ epoch: epoch.id, lastSequence: epoch.sent, bytes, sentAtMs: performance.now() });
    }

    // Even if it has been sent: behind a long queue at the aggregator, it may wait for a while yet.
    this.sendLive();
  }

  /** Says goodbye, which frees the node's name at once. The aggregator first commits what it has been sent. */
  async close(timeoutMs: number): Promise<void> {
    if (this.open && this.unsent) {
      this.pump();
      this.unsent = undefined;
      if (this.open) this.call.end();
      const timer = setTimeout(this.finish, timeoutMs);
      await this.ended;
      clearTimeout(timer);
    }
    this.finish();
  }

  private send(message: StreamReportsRequest): void {
    this.call.write({ ...message, wallMs: this.options.reports.wallMs() });
  }

  private resume(welcome: Welcome): void {
    const { reports, hello } = this.options;
    clearTimeout(this.deadline);
    reports.anchor(welcome.nowMs, performance.now() - this.openedAtMs);
    const cursors = new Map(hello.epochs.map(({ id }) => [id, welcome.cursors[id] ?? 0]));
    this.unsent = [...cursors].map(([id, sent]) => ({ id, sent, reader: reports.reader(id, sent) }));
    this.windowBytes = welcome.windowBytes;
    this.options.onWelcome(cursors);
    // Before a backlog, or its first batch would become the node's view and make it look down.
    const backlog = hello.epochs.reduce(
      (sum, { id, lastSequence }) => sum + Math.max(0, lastSequence - cursors.get(id)!),
      0,
    );
    if (backlog > 1) this.sendLive();
    this.pump();
  }

  private sendLive(): void {
    const { reports } = this.options;
    const { id, lastSequence } = reports.epochs().at(-1)!;
    if (lastSequence <= this.liveSequence) return;
    this.liveSequence = lastSequence;
    const report = reports.newest();
    if (report) this.send({ live: { report, clockOffsetMs: reports.clockOffsetMs(id) } });
  }

  private settle(acknowledgement: Acknowledgement): void {
    const { epoch, sequence, nowMs, windowBytes } = acknowledgement;
    const through = this.inFlight.findLastIndex((batch) => batch.epoch === epoch && batch.lastSequence <= sequence);
    const settled = this.inFlight.splice(0, through + 1).at(-1);
    if (settled) this.options.reports.anchor(nowMs, performance.now() - settled.sentAtMs);
    this.windowBytes = windowBytes;
    clearTimeout(this.deadline);
    if (this.inFlight.length > 0) this.expectAnswer();
    this.options.onAcknowledged(acknowledgement);
    this.pump();
  }

  private expectAnswer(): void {
    const { address, answerTimeoutMs } = this.options;
    clearTimeout(this.deadline);
    const message = `the aggregator at ${formatAddress(address)} has not answered for ${answerTimeoutMs / 1000} s`;
    this.deadline = setTimeout(() => this.finish(new PoolstatError('unavailable', message)), answerTimeoutMs);
  }
}
