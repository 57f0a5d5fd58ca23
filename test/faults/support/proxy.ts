import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { onCleanup } from '../../support/cleanup.js';

/** One connection through the proxy. */
class Link {
  /** What the client has sent since the link began to hold it back. */
  held: Buffer[] | undefined;
  losesRequests = false;
  losesReplies = false;

  constructor(
    readonly client: Socket,
    readonly server: Socket,
  ) {}

  /** Lets what was held arrive at last, or a first part of it. */
  deliver(fraction = 1): void {
    const bytes = Buffer.concat(this.held);
    this.held = undefined;
    this.server.write(bytes.subarray(0, Math.floor(bytes.length * fraction)));
  }

  /** Resolves when the server has said something that matches. */
  async reply(pattern: RegExp): Promise<void> {
    for (let text = ''; !pattern.test(text);) text += (await once(this.server, 'data'))[0].toString('latin1');
  }

  cut(): void {
    this.client.destroy();
    this.server.end();
  }
}

/** A TCP proxy on loopback that can fail as networks do. */
export async function startProxy(targetPort: number) {
  const links = new Set<Link>();
  let trap: { words: string[]; spring(link: Link): void } | undefined;
  const server = createServer({ noDelay: true }, (client) => {
    client.on('error', () => undefined);
    if (!proxy.up) return void client.resetAndDestroy();
    const link = new Link(client, connect({ port: proxy.targetPort, host: '127.0.0.1', noDelay: true }));
    links.add(link);
    client.on('data', (bytes) => {
      if (trap?.words.every((word) => bytes.includes(word))) {
        link.held = [];
        trap.spring(link);
        trap = undefined;
      }
      if (link.held) link.held.push(bytes);
      else if (!link.losesRequests) link.server.write(bytes);
    });
    client.on('close', () => link.held || link.losesRequests || link.server.end());
    link.server
      .on('data', (bytes) => link.losesReplies || client.write(bytes))
      .on('error', () => undefined)
      .on('close', () => {
        links.delete(link);
        if (!link.losesRequests) client.end();
      });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const proxy = {
    port: (server.address() as AddressInfo).port,
    targetPort,
    /** While false, new connections are reset. */
    up: true,
    /** Breaks every connection, and refuses new ones until `up` is set. */
    cut(): void {
      proxy.up = false;
      for (const link of links) link.cut();
    },
    /** The open connections carry nothing more, not even their closing. New ones work. */
    silence(): void {
      for (const link of links) link.losesRequests = link.losesReplies = true;
    },
    loseReplies(): void {
      for (const link of links) link.losesReplies = true;
    },
    /** Holds back the next request that has all these words in it, and all that follows on its connection. */
    holdNext: (words: string[]) => new Promise<Link>((spring) => (trap = { words, spring })),
  };
  onCleanup(() => {
    proxy.cut();
    for (const link of links) link.server.destroy();
    server.close();
  });
  return proxy;
}
