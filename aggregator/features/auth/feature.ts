import { isTokenId } from '../../../common/tokens.js';
import { HOUR_MS } from '../../../common/units.js';
import { KeyServiceDefinition } from '../../../proto/generated/poolstat/v1/keys.js';
import type { Context, Feature, Task } from '../../core/context.js';
import { defineService } from '../../core/service.js';
import { restoreAdminKey } from './admin-key.js';
import { createJoinToken, forgetExpiredJoinTokens, join, listJoinTokens, revokeJoinToken } from './join.js';
import { createKey, forgetEndedKeys, listKeys, revokeKey } from './keys.js';

export function authFeature(context: Context): Feature {
  const { store, settings, now } = context;
  const service = defineService(KeyServiceDefinition, {
    createKey: { access: 'admin', unary: (request, { caller }) => createKey(context, request, caller) },
    listKeys: { access: 'admin', unary: (request, { caller }) => listKeys(context, request, caller) },
    revokeKey: {
      access: 'admin',
      async unary({ id }, { caller }) {
        if (!isTokenId('pj', id)) return revokeKey(context, id, caller);
        await revokeJoinToken(context, id, caller);
        return { key: undefined };
      },
    },
    createJoinToken: {
      access: 'admin',
      unary: async (request, { caller }) => ({
        ...(await createJoinToken(context, request, caller)),
        ...context.transport.invitation(),
      }),
    },
    listJoinTokens: {
      access: 'admin',
      unary: async (_request, { caller }) => ({ joinTokens: await listJoinTokens(context, caller) }),
    },
    join: { access: 'open', unary: (request, { peer }) => join(context, request, peer) },
  });
  const trim: Task = {
    name: 'trim-keys',
    intervalMs: 6 * HOUR_MS,
    async run() {
      await forgetEndedKeys(store.apiKeys, now());
      await forgetExpiredJoinTokens(context);
    },
  };
  const adminKey: Task = {
    name: 'admin-key',
    intervalMs: 5000,
    run: () => restoreAdminKey(store.apiKeys, settings.dataDir, now()),
  };
  return { services: [service], tasks: settings.noAuth ? [trim] : [trim, adminKey] };
}
