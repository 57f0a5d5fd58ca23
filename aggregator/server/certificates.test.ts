import { createPrivateKey, X509Certificate } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { createAuthority, issueServerCertificate } from './certificates.js';

const validity = { fromMs: 0, untilMs: Date.UTC(2056, 5, 1, 12) };

test('a CA signs itself, and its dates hold on both sides of 2050', async () => {
  const { certificate, privateKey } = await createAuthority(validity);
  const ca = new X509Certificate(certificate);
  expect([ca.ca, ca.verify(ca.publicKey), ca.checkPrivateKey(createPrivateKey(privateKey))]).toEqual([
    true,
    true,
    true,
  ]);
  expect([Date.parse(ca.validFrom), Date.parse(ca.validTo)]).toEqual([validity.fromMs, validity.untilMs]);
});

test('a server’s certificate is for its names and addresses alone, and cannot sign', async () => {
  const authority = await createAuthority(validity);
  const addresses = ['10.0.0.1', '::1', '2001:db8::', '2001:db8::a:0:1', '::ffff:10.0.0.2'];
  const names = ['agg_1.example', ...addresses, 'fe80::1%eth0'];
  const server = new X509Certificate((await issueServerCertificate(authority, names, validity)).certificate);
  const ca = new X509Certificate(authority.certificate);
  expect([server.ca, server.checkIssued(ca), server.verify(ca.publicKey)]).toEqual([false, true, true]);
  for (const address of [...addresses, 'fe80::1']) expect(server.checkIP(address)).toBe(address);
  expect(server.checkHost('agg_1.example')).toBe('agg_1.example');
  expect([server.checkIP('10.0.0.3'), server.checkHost('other.example')]).toEqual([undefined, undefined]);
});
