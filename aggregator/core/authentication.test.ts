import { expect, test } from '@jest/globals';
import { tokenOf } from './authentication.js';

test.each([
  [{}, undefined],
  [{ authorization: 'bearer  a:b' }, 'a:b'],
  [{ authorization: 'Basic YTpi' }, undefined],
  [{ authorization: 'Bearer a:b', 'x-auth-token': 'c:d' }, 'a:b'],
  [{ authorization: 'SDK-HMAC-SHA256 Access=a', 'x-auth-token': 'c:d', 'x-nomad-token': 'e:f' }, 'c:d'],
  [{ 'x-nomad-token': Buffer.from('e:f') }, 'e:f'],
])('the key in %j is %s', (headers, token) => {
  expect(tokenOf((name) => headers[name])).toBe(token);
});
