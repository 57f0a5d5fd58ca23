import { existsSync } from 'node:fs';
import { hostname } from 'node:os';
import { resolve } from 'node:path';
import { writeFileAtomically } from '../../../common/data-dir.js';
import { PoolstatError } from '../../../common/errors.js';
import type { Logger } from '../../../common/log.js';
import { readTextFile } from '../../../common/text-file.js';
import { formatToken, hashSecret, newToken, parseToken, type Token } from '../../../common/tokens.js';
import type { ApiKeyStore, KeyRecord } from '../../store/api-keys.js';
import type { Store } from '../../store/store.js';

export function adminKeyPath(dataDir: string): string {
  return resolve(dataDir, 'admin.key');
}

const originOf = (path: string): string => `${hostname()}:${path}`;

function readToken(path: string): Token | undefined {
  return existsSync(path) ? parseToken('pk', readTextFile(path, 'admin key')) : undefined;
}

function register(keys: ApiKeyStore, { id, secret }: Token, path: string, nowMs: number): Promise<KeyRecord> {
  return keys.add({
    id,
    name: `admin.key on ${hostname()}`,
    roles: ['admin'],
    namespaces: [],
    secretHash: hashSecret(secret),
    file: originOf(path),
    createdMs: nowMs,
    createdBy: '',
  });
}

/** Writes admin.key if there is none, and sees that the store knows it. */
export async function ensureAdminKey(store: Store, dataDir: string, log: Logger, nowMs: number): Promise<void> {
  const path = adminKeyPath(dataDir);
  if (!existsSync(path)) {
    writeFileAtomically(path, `${formatToken(newToken('pk'))}\n`);
    log.info('wrote the admin key', { file: path });
  }
  const token = readToken(path);
  const remedy = 'to replace it, run: poolstat-aggregator admin-key';
  if (!token) throw new PoolstatError('precondition', `${path} does not hold a key; ${remedy}`);
  const key = await register(store.apiKeys, token, path, nowMs);
  if (key.revoked) log.warn(`the key in ${path} is revoked; ${remedy}`);
}

/** Lets the operator back in after Redis has lost its data. A revoked key stays revoked. */
export async function restoreAdminKey(keys: ApiKeyStore, dataDir: string, nowMs: number): Promise<void> {
  const token = readToken(adminKeyPath(dataDir));
  if (token) await register(keys, token, adminKeyPath(dataDir), nowMs);
}

/** Writes a new admin.key, and revokes every key that this file has held. Resolves with their ids. */
export async function replaceAdminKey(store: Store, dataDir: string, nowMs: number): Promise<string[]> {
  const keys = store.apiKeys;
  const path = adminKeyPath(dataDir);
  const held = readToken(path)?.id;
  const former = [...(await keys.all()).values()]
    .filter(({ id, file, revoked }) => !revoked && (id === held || file === originOf(path)))
    .map(({ id }) => id);
  const token = newToken('pk');
  await register(keys, token, path, nowMs);
  writeFileAtomically(path, `${formatToken(token)}\n`);
  for (const id of former) await keys.revoke(id, 'admin.key was replaced', nowMs);
  const message = `admin.key on ${hostname()} was replaced by key ${token.id}`;
  await store.events.record({ category: 'admin', kind: 'admin-key-replaced', severity: 'warning', message }, nowMs);
  return former;
}
