import { expect, test } from '@jest/globals';
import { signAcs3, signRpc } from './analyticdb/signature.js';
import { modelArtsSignatures } from './modelarts/signature.js';
import { sha256, toSignedRequest } from './signing.js';

// These three signatures were recorded from the vendors' own clients.
const SECRET = 'madeUpSecret';
const host = '127.0.0.1:18080';

test("Huawei's signature", () => {
  const headers = {
    'content-type': 'application/json',
    host,
    'x-project-id': 'proj1',
    'x-sdk-date': '20261225T085143Z',
  };
  const url = '/v2/proj1/pools/pool-a/monitor?time_range=-1.-1.60&statistics=average&period=300';
  expect(modelArtsSignatures(toSignedRequest({ method: 'GET', url, headers }), Object.keys(headers), SECRET)).toEqual([
    'a05b096f053dbc568c53bad020aff3e016d61e78f789cbdc90a556a752bfb11c',
  ]);
});

test("Alibaba's ACS3 signature", () => {
  const headers = {
    host,
    'x-acs-action': 'DescribeDBResourceGroup',
    'x-acs-content-sha256': sha256(''),
    'x-acs-credentials-provider': 'static_ak',
    'x-acs-date': '2026-12-25T08:51:45Z',
    'x-acs-signature-nonce': '08fd24024bcc9b8b19517aeddac19791109df9c8ef6232e4708162ef93c88b6a',
    'x-acs-version': '2021-12-01',
  };
  const request = toSignedRequest({ method: 'POST', url: '/?DBClusterId=amv-1', headers });
  expect(signAcs3(request, Object.keys(headers), SECRET)).toBe(
    '8ffcfcf7d093aa3fe815e5f02f8bdbada0a4c031ac631a57396508b803dfa5d9',
  );
});

test("Alibaba's signature 1.0", () => {
  const query =
    'Version=2021-12-01&AccessKeyId=AKTEST&Action=DescribeDBResourceGroup&DBClusterId=amv-1&Format=JSON&SignatureMethod=HMAC-SHA1' +
    '&SignatureNonce=9a341b156a0311e2dfdd6a873d04695a&SignatureVersion=1.0&Timestamp=2026-12-25T08%3A51%3A48Z&Signature=x';
  expect(signRpc('GET', [...new URLSearchParams(query)], SECRET)).toBe('Gnm7TZcFqKP2Cm4Ae+aHHSfGraE=');
});
