import { expect, test } from '@jest/globals';
import { endOf, stateOf } from './authenticator.js';

const revoked = { atMs: 500, reason: 'by an admin' };

test.each([
  [{}, 'active'],
  [{ expiresMs: 1001 }, 'active'],
  [{ expiresMs: 1000 }, 'expired'],
  [{ expiresMs: 0 }, 'expired'],
  [{ expiresMs: 0, revoked }, 'revoked'],
  // A clock that is behind must not bring it back.
  [{ revoked: { ...revoked, atMs: 9000 } }, 'revoked'],
])('at 1000 ms, a key with %j is %s', (key, state) => {
  expect(stateOf(key, 1000)).toBe(state);
  expect(endOf(key, 1000)?.code).toBe(state === 'active' ? undefined : 'unauthenticated');
});

test('an ended key’s holder is told the cause and a remedy that suits it', () => {
  expect(endOf({ id: 'pk1', revoked }, 1000).message).toBe(
    'key pk1 was revoked (by an admin); ask an admin for another',
  );
  expect(endOf({ id: 'pk2', node: 'gpu1', expiresMs: 0 }, 1000).message).toMatch(/expired at 1970-01-01T.*join again/);
});
