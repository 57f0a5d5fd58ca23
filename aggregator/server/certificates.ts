// The X.509 library needs this before it loads.
import 'reflect-metadata';
import { createPrivateKey, KeyObject, randomBytes, webcrypto } from 'node:crypto';
import { isIP, isIPv6 } from 'node:net';
import * as x509 from '@peculiar/x509';

/** In PEM. */
export interface Identity {
  certificate: string;
  privateKey: string;
}

export interface Validity {
  fromMs: number;
  untilMs: number;
}

const KEY_ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256' };
const CRITICAL = true;
const { subtle } = webcrypto;

/** Makes a key and its certificate. With no issuer, it signs itself. */
export async function certify(
  name: string,
  validity: Validity,
  extensions: x509.Extension[],
  issuer?: Identity,
): Promise<Identity> {
  const { publicKey, privateKey } = await subtle.generateKey(KEY_ALGORITHM, true, ['sign', 'verify']);
  const subject = new x509.Name([{ CN: [name] }]);
  const ownId = await x509.SubjectKeyIdentifierExtension.create(publicKey);
  const signer = issuer ? await signerOf(issuer) : { name: subject, key: privateKey, keyId: ownId.keyId };
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: signer.name,
    notBefore: new Date(validity.fromMs),
    notAfter: new Date(validity.untilMs),
    publicKey,
    signingKey: signer.key,
    signingAlgorithm: { name: 'ECDSA', hash: 'SHA-256' },
    extensions: [
      ...extensions,
      ownId,
      ...(signer.keyId ? [new x509.AuthorityKeyIdentifierExtension(signer.keyId)] : []),
    ],
  });
  return {
    certificate: `${certificate.toString('pem')}\n`,
    privateKey: KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' }) as string,
  };
}

/** The name and the key's id are copied, never worked out anew: clients match them with the CA that they hold. */
async function signerOf(issuer: Identity): Promise<{ name: x509.Name; key: webcrypto.CryptoKey; keyId?: string }> {
  const certificate = new x509.X509Certificate(issuer.certificate);
  const keyBytes = createPrivateKey(issuer.privateKey).export({ type: 'pkcs8', format: 'der' });
  const algorithm = certificate.publicKey.algorithm as webcrypto.EcKeyImportParams;
  return {
    name: certificate.subjectName,
    key: await subtle.importKey('pkcs8', keyBytes, algorithm, false, ['sign']),
    keyId: certificate.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId,
  };
}

export function createAuthority(validity: Validity): Promise<Identity> {
  const intermediates = 0;
  return certify(`Poolstat CA ${randomBytes(4).toString('hex')}`, validity, [
    new x509.BasicConstraintsExtension(true, intermediates, CRITICAL),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, CRITICAL),
  ]);
}

/** `names` are host names and IP addresses. */
export function issueServerCertificate(authority: Identity, names: string[], validity: Validity): Promise<Identity> {
  const extensions = [
    new x509.BasicConstraintsExtension(false, undefined, CRITICAL),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, CRITICAL),
    new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
    new x509.SubjectAlternativeNameExtension(names.map(alternativeName)),
  ];
  return certify('Poolstat aggregator', validity, extensions, authority);
}

function alternativeName(name: string): x509.JsonGeneralName {
  if (!isIPv6(name)) return { type: isIP(name) ? 'ip' : 'dns', value: name };
  // A certificate holds no zone, and a URL spells an embedded IPv4 address as the library needs it.
  return { type: 'ip', value: new URL(`http://[${name.replace(/%.*/, '')}]`).hostname.slice(1, -1) };
}
