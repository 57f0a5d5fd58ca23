import { setTimeout as sleep } from 'node:timers/promises';
import { type Fleet, type FleetNode, nodesOf, QUERIED_NAMES, type Span } from './fleet.js';
import { type Ask, type Certificate, connectionTo, urlOf } from './http.js';
import { peerProgram } from './peers.js';
import { freePort, medianMs, type Scope, totalCpuMs, until } from './processes.js';
import { remoteWriter } from './remote-write.js';

const NODES_PER_BULK_REQUEST = 10;

/** Sends a step of some nodes' values, dated `timeMs`. */
type Writer = (timeMs: number) => Promise<unknown>;

/** By default it closes each connection after two minutes, and would be charged for a new handshake. */
const KEEP_CONNECTIONS = ['-http.connTimeout=24h', '-http.idleConnTimeout=24h'];

/** The peer, with its defaults otherwise. */
export class VictoriaMetrics {
  private constructor(
    private readonly pid: number,
    private readonly url: string,
    private readonly connect: () => Ask,
  ) {}

  static async start(scope: Scope, certificate?: Certificate): Promise<VictoriaMetrics> {
    const listen = `127.0.0.1:${await freePort()}`;
    const tls = certificate ? ['-tls', `-tlsCertFile=${certificate.file}`, `-tlsKeyFile=${certificate.keyFile}`] : [];
    const args = [`-storageDataPath=${scope.folder()}`, `-httpListenAddr=${listen}`, ...KEEP_CONNECTIONS, ...tls];
    const { pid } = scope.start(peerProgram('victoria-metrics'), args);
    const connect = (): Ask => connectionTo(scope, listen, certificate);
    await until('VictoriaMetrics', () => connect()('/health'));
    return new VictoriaMetrics(pid, urlOf(listen, certificate), connect);
  }

  cpuMs(): number {
    return totalCpuMs(this.pid);
  }

  /** Each writer has a connection of its own. */
  async writerOf(fleet: Fleet, nodes: FleetNode[]): Promise<Writer> {
    const ask = this.connect();
    await ask('/health');
    const labelSets = nodes.flatMap((node) =>
      fleet.columns.map(({ name, labels }) => ({ __name__: name, pool: 'p0', node: node.name, ...labels })),
    );
    const [encode, values] = [remoteWriter(labelSets), new Float64Array(labelSets.length)];
    return (timeMs) => {
      nodes.forEach((node, at) => values.set(node.step(), at * fleet.columns.length));
      return write(ask, encode(values, timeMs));
    };
  }

  /** It drops some values with no error, so its own count is the proof that it did the work. */
  async storedValues(): Promise<number> {
    return Number(/^vm_rows_added_to_storage_total (\d+)$/m.exec(await this.connect()('/metrics'))?.[1]);
  }

  /** Stores a stretch of the fleet's history, and nine series that stand in for the output of recording rules. */
  async load(fleet: Fleet, { endMs, intervalMs, reports }: Span): Promise<void> {
    const [ask, nodes] = [this.connect(), nodesOf(fleet)];
    const writers: Writer[] = [];
    for (let at = 0; at < nodes.length; at += NODES_PER_BULK_REQUEST)
      writers.push(await this.writerOf(fleet, nodes.slice(at, at + NODES_PER_BULK_REQUEST)));
    const rolled = remoteWriter(QUERIED_NAMES.map((name) => ({ __name__: `pool:${name}`, pool: 'p0' })));
    for (let timeMs = endMs - (reports - 1) * intervalMs; timeMs <= endMs; timeMs += intervalMs) {
      for (const writer of writers) await writer(timeMs);
      await write(ask, rolled(nodes[0]!.values, timeMs));
    }
    await ask('/internal/force_flush');
    // Until its background merging is over.
    for (let tries = 0, beforeMs = -Infinity; tries < 30 && this.cpuMs() - beforeMs >= 100; tries++) {
      beforeMs = this.cpuMs();
      await sleep(2000);
    }
  }

  /** The nine pre-rolled series of a pool, one after another and uncached. As for Poolstat, the timed runs parse nothing. */
  async poolQueryMs({ endMs, intervalMs, reports }: Span, runs: number): Promise<number> {
    const range = {
      start: `${(endMs - (reports - 1) * intervalMs) / 1000}`,
      end: `${endMs / 1000}`,
      step: '60',
      nocache: '1',
    };
    const paths = QUERIED_NAMES.map(
      (name) => `/api/v1/query_range?${new URLSearchParams({ query: `pool:${name}`, ...range }).toString()}`,
    );
    const answer = JSON.parse(await this.connect()(paths[0]!)) as { data: { result: { values: unknown[] }[] } };
    if (answer.data.result[0]?.values.length !== reports)
      throw new Error(`the peer's answer does not have ${reports} points`);
    return medianMs(runs, async () => {
      for (const path of paths) await (await fetch(this.url + path)).arrayBuffer();
    });
  }
}

function write(ask: Ask, body: Buffer): Promise<string> {
  const headers = { 'content-type': 'application/x-protobuf', 'content-encoding': 'snappy' };
  return ask('/api/v1/write', { body, headers });
}
