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
