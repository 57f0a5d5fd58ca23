import { PoolstatError } from '../../../common/errors.js';
import { matchesHash, parseToken } from '../../../common/tokens.js';
import { type Caller, may, UNRESTRICTED } from '../../core/permissions.js';
import type { ApiKeyStore, KeyRecord } from '../../store/api-keys.js';
import type { Secrets } from './secrets.js';

/** Turns what a caller presents into who they are. */
export interface Authenticator {
  /** `token` is ID:SECRET, or undefined when none was sent. It rejects with "unauthenticated". */
  authenticate(token: string | undefined): Promise<Caller>;
  /** A key made with --signing, for the vendors' signature schemes; undefined if there is no such live key. */
  signingKey(id: string): Promise<{ secret: string; caller: Caller } | undefined>;
}

export const NO_AUTH: Authenticator = {
  authenticate: () => Promise.resolve(UNRESTRICTED),
  signingKey: () => Promise.resolve(undefined),
};

export function unauthenticated(message: string): PoolstatError {
  return new PoolstatError('unauthenticated', message);
}

export function stateOf({ revoked, expiresMs = Infinity }: KeyRecord, nowMs: number): 'active' | 'expired' | 'revoked' {
  return revoked ? 'revoked' : expiresMs <= nowMs ? 'expired' : 'active';
}

/** Why a key can no longer be used, if it cannot. */
export function endOf(key: KeyRecord, nowMs: number): PoolstatError | undefined {
  if (stateOf(key, nowMs) === 'active') return undefined;
  const what = key.revoked
    ? `was revoked (${key.revoked.reason})`
    : `expired at ${new Date(key.expiresMs!).toISOString()}`;
  const remedy = key.node ? 'join again with the line that "poolstat join" prints' : 'ask an admin for another';
  return unauthenticated(`key ${key.id} ${what}; ${remedy}`);
}

function callerOf({ id, roles, pools, namespaces, node }: KeyRecord): Caller {
  return { id, roles, pools, namespaces, node };
}

/** Each call reads its key from the store, in one small command, so a revocation holds on every aggregator at once. */
export function keyAuthenticator(keys: ApiKeyStore, secrets: Secrets, now: () => number): Authenticator {
  return {
    async authenticate(text) {
      if (!text) throw unauthenticated('a key is needed: give --key-file, or send ID:SECRET as a bearer token');
      const token = parseToken('pk', text);
      if (!token) {
        throw unauthenticated(
          parseToken('pj', text)
            ? 'this is a join token, not a key; give it to poolstat-agent as --join-token-file'
            : 'the key is not of the form ID:SECRET',
        );
      }
      const key = await keys.get(token.id);
      if (!key || !matchesHash(token.secret, key.secretHash)) {
        throw unauthenticated(`key ${token.id} is not known here, or its secret is wrong`);
      }
      const ended = endOf(key, now());
      if (ended) throw ended;
      return callerOf(key);
    },
    async signingKey(id) {
      const key = await keys.get(id);
      if (!key?.sealedSecret || endOf(key, now())) return undefined;
      return { secret: secrets.unseal(id, key.sealedSecret), caller: callerOf(key) };
    },
  };
}

/** An agent's key that was made without a node belongs to the first one that reports with it. */
export async function bindToNode(keys: ApiKeyStore, caller: Caller, node: string): Promise<Caller> {
  if (caller.node !== undefined || may(caller, 'admin')) return caller;
  const key = await keys.bind(caller.id, node);
  if (!key) throw unauthenticated(`key ${caller.id} is not known here`);
  return callerOf(key);
}
