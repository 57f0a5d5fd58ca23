import type { Caller } from './permissions.js';

/** Turns what a caller presents into who they are. */
export interface Authenticator {
  /** `token` is ID:SECRET, or undefined when none was sent. It rejects with "unauthenticated". */
  authenticate(token: string | undefined): Promise<Caller>;
  /** A key made with --signing, for the vendors' signature schemes; undefined if there is no such live key. */
  signingKey(id: string): Promise<{ secret: string; caller: Caller } | undefined>;
  /** An agent's key that was made without a node belongs to the first one that reports with it. */
  bindToNode(caller: Caller, node: string): Promise<Caller>;
}

/** The key among a request's headers: ours, ModelArts' or Nomad's way of sending one. */
export function tokenOf(header: (name: string) => { toString(): string } | undefined): string | undefined {
  const bearer = /^Bearer\s+(.+)$/i.exec(header('authorization')?.toString() ?? '')?.[1];
  return bearer ?? (header('x-auth-token') ?? header('x-nomad-token'))?.toString();
}
