import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { type Cluster, type Redis, type RedisOptions, SentinelConnector } from 'ioredis';

// Node sends no server name unless it is given one, and ioredis has one set of TLS options for all hosts. Proxies and
// hosted services choose the certificate or the server by that name, so each connection must send its own host's.

/** A server name must not be an IP address (RFC 6066). */
function serverNameOf(host: string = ''): string | undefined {
  return isIP(host) ? undefined : host.replace(/\.$/, '');
}

export function tlsTo(host: string | undefined, caPem: string | undefined): ConnectionOptions {
  return { ca: caPem, servername: serverNameOf(host) };
}

/** A Cluster announces each node before it connects to it. */
export function nameClusterNodes(cluster: Cluster, caPem: string | undefined): void {
  cluster.on('+node', ({ options }: Redis) => void (options.tls = tlsTo(options.host, caPem)));
}

type ConnectToSentinel = (endpoint: { host?: string }, options?: RedisOptions) => unknown;

/** For the Sentinels, and for the primary that they name. */
export function sentinelTlsOptions(caPem: string | undefined): Partial<RedisOptions> {
  class NamingConnector extends SentinelConnector {
    constructor(options: unknown) {
      super(options as ConstructorParameters<typeof SentinelConnector>[0]);
      // ioredis has no public way to set one Sentinel's options.
      const connect = (this['connectToSentinel'] as ConnectToSentinel).bind(this);
      const named: ConnectToSentinel = (to, more) => connect(to, { ...more, tls: tlsTo(to.host, caPem) });
      this['connectToSentinel'] = named;
    }
  }
  return {
    Connector: NamingConnector,
    enableTLSForSentinelMode: true,
    // What this gives for the primary's HOST:PORT is passed to tls.connect.
    natMap(address: string) {
      const colon = address.lastIndexOf(':');
      const host = address.slice(0, colon);
      return { host, port: Number(address.slice(colon + 1)), servername: serverNameOf(host) };
    },
  };
}
