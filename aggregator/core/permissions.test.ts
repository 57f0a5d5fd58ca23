import { expect, test } from '@jest/globals';
import { authorize, authorizeAllPools, may, NOBODY, seesNamespace, seesPool } from './permissions.js';

const ACCESSES = ['open', 'report', 'read-nodes', 'read-jobs', 'read-any', 'read-all', 'admin'];
const key = (roles: string[], limits = {}) => ({ id: 'pk1', roles, pools: undefined, namespaces: [], ...limits });

test.each([
  [[], 'open'],
  [['agent'], 'open report'],
  [['node-read'], 'open read-nodes read-any'],
  [['job-read'], 'open read-jobs read-any'],
  [['node-read', 'job-read'], 'open read-nodes read-jobs read-any'],
  [['viewer'], 'open read-nodes read-jobs read-any read-all'],
  [['admin'], ACCESSES.join(' ')],
])('the roles %j give %s', (roles, granted) => {
  expect(ACCESSES.filter((access) => may(key(roles), access)).join(' ')).toBe(granted);
});

test('a refusal names the roles that would do', () => {
  expect(() => authorize(key(['agent']), 'read-all')).toThrow(
    'key pk1 may not do this: it needs the role viewer or admin',
  );
});

test('no list of pools is all of them, and an empty list is none', () => {
  const callers = [key(['admin']), key(['admin'], { pools: ['a'] }), key(['admin'], { pools: ['ab'] }), NOBODY];
  expect(callers.map((caller) => seesPool(caller, 'a'))).toEqual([true, true, false, false]);
  expect(() => authorizeAllPools(callers[0])).not.toThrow();
  for (const limited of callers.slice(1)) expect(() => authorizeAllPools(limited)).toThrow('limited to some pools');
});

test.each([
  ['job-read', ['ml'], true],
  ['job-read', ['*'], true],
  ['job-read', ['m*', 'ML'], false],
  ['node-read', ['*'], false],
  ['viewer', [], true],
])('%s with the namespaces %j sees "ml": %s', (role, namespaces, sees) => {
  expect(seesNamespace(key([role], { namespaces }), 'ml')).toBe(sees);
});
