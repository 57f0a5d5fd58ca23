import { expect, test } from '@jest/globals';
import { refuseForeignPages } from './foreign-pages.js';

const host = 'localhost:7621';

test.each([
  ['a program', { host }],
  ['an advertised name', { host: 'agg.example' }],
  ['an IPv6 address', { host: '[::1]:7621' }],
  ['an address typed into a browser', { host, 'sec-fetch-site': 'none' }],
  ['our own page', { host, origin: `http://${host}`, referer: `http://${host}/nodes` }],
  ['our own page behind a proxy', { host, origin: 'https://proxy.example', 'sec-fetch-site': 'same-origin' }],
])('with no keys, %s is let in', (_who, headers) => {
  expect(() => refuseForeignPages(headers, ['agg.example'], false)).not.toThrow();
});

test.each([
  ['a name that resolves here', { host: 'other.example', 'sec-fetch-site': 'same-origin' }],
  ['a script on another port', { host, origin: 'http://localhost:8000' }],
  ['a sandboxed page', { host, origin: 'null' }],
])('with no keys, %s is refused even an open route', (_who, headers) => {
  expect(() => refuseForeignPages(headers, ['agg.example'], true)).toThrow('with --no-auth');
});

test.each([{ 'sec-fetch-site': 'cross-site' }, { referer: 'https://other.example/' }])(
  'a link with %j opens only a route that holds no data',
  (headers) => {
    expect(() => refuseForeignPages({ host, ...headers }, [], true)).not.toThrow();
    expect(() => refuseForeignPages({ host, ...headers }, [], false)).toThrow('other web pages');
  },
);
