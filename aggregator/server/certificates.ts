import {
  createHash,
  createPublicKey,
  generateKeyPairSync,
  type KeyObject,
  randomBytes,
  sign,
  X509Certificate,
} from 'node:crypto';
import { isIPv4, isIPv6 } from 'node:net';

/** Writes the two kinds of X.509 certificate that the built-in CA needs. Node's own crypto makes and signs the keys. */

/** In PEM. */
export interface Identity {
  certificate: string;
  privateKey: string;
}

export interface Validity {
  fromMs: number;
  untilMs: number;
}

const TAG = {
  boolean: 1,
  integer: 2,
  bits: 3,
  octets: 4,
  oid: 6,
  text: 12,
  utcTime: 23,
  time: 24,
  sequence: 0x30,
  set: 0x31,
};
const FIELD = { version: 0xa0, extensions: 0xa3, keyId: 0x80, dnsName: 0x82, ipAddress: 0x87 };
const OID = {
  ecdsaWithSha256: '2a8648ce3d040302',
  commonName: '550403',
  subjectKeyId: '551d0e',
  keyUsage: '551d0f',
  subjectAltName: '551d11',
  basicConstraints: '551d13',
  authorityKeyId: '551d23',
  extendedKeyUsage: '551d25',
  serverAuth: '2b06010505070301',
};
/** Each is the count of unused bits, then the bits. */
const KEY_USAGE = { signCertificates: Buffer.from([1, 0x06]), signHandshakes: Buffer.from([7, 0x80]) };

function der(tag: number, ...parts: Buffer[]): Buffer {
  const body = Buffer.concat(parts);
  const digits: number[] = [];
  for (let rest = body.length; rest > 0; rest >>= 8) digits.unshift(rest & 0xff);
  const length = body.length < 0x80 ? [body.length] : [0x80 | digits.length, ...digits];
  return Buffer.concat([Buffer.from([tag, ...length]), body]);
}

const sequence = (...parts: Buffer[]): Buffer => der(TAG.sequence, ...parts);
const oid = (name: keyof typeof OID): Buffer => der(TAG.oid, Buffer.from(OID[name], 'hex'));
const TRUE = der(TAG.boolean, Buffer.from([0xff]));

function extension(name: keyof typeof OID, value: Buffer, { critical = false }: { critical?: boolean } = {}): Buffer {
  return sequence(oid(name), ...(critical ? [TRUE] : []), der(TAG.octets, value));
}

function commonName(name: string): Buffer {
  return sequence(der(TAG.set, sequence(oid('commonName'), der(TAG.text, Buffer.from(name)))));
}

/** X.509 wants two-digit years until 2049, and four from then. */
function time(timeMs: number): Buffer {
  const text = new Date(timeMs).toISOString().replace(/[-:T]|\.\d+/g, '');
  return text < '2050' ? der(TAG.utcTime, Buffer.from(text.slice(2))) : der(TAG.time, Buffer.from(text));
}

function alternativeName(name: string): Buffer {
  if (isIPv4(name)) return der(FIELD.ipAddress, Buffer.from(name.split('.').map(Number)));
  if (!isIPv6(name)) return der(FIELD.dnsName, Buffer.from(name));
  const canonical = new URL(`http://[${name.replace(/%.*/, '')}]`).hostname.slice(1, -1);
  const [head = [], tail = []] = canonical.split('::').map((half) => half.split(':').filter(Boolean));
  const groups = [...head, ...Array<string>(8 - head.length - tail.length).fill(''), ...tail];
  return der(FIELD.ipAddress, Buffer.from(groups.map((group) => group.padStart(4, '0')).join(''), 'hex'));
}

const publicKeyInfo = (key: KeyObject): Buffer => key.export({ type: 'spki', format: 'der' });
const keyIdOf = (key: KeyObject): Buffer => createHash('sha256').update(publicKeyInfo(key)).digest().subarray(0, 20);

/** With no issuer, it signs itself. */
export function certify(name: string, validity: Validity, extensions: Buffer[], issuer?: Identity): Identity {
  const { publicKey, privateKey: ownKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const privateKey = ownKey.export({ type: 'pkcs8', format: 'pem' }) as string;
  const signer = issuer?.privateKey ?? privateKey;
  const issuerName = issuer ? new X509Certificate(issuer.certificate).subject.replace(/^CN=/, '') : name;
  const algorithm = sequence(oid('ecdsaWithSha256'));
  const keyIds = [
    extension('subjectKeyId', der(TAG.octets, keyIdOf(publicKey))),
    extension('authorityKeyId', sequence(der(FIELD.keyId, keyIdOf(createPublicKey(signer))))),
  ];
  const body = sequence(
    der(FIELD.version, der(TAG.integer, Buffer.from([2]))),
    // The first byte keeps the serial number positive and in its shortest form.
    der(TAG.integer, Buffer.from([1]), randomBytes(15)),
    algorithm,
    commonName(issuerName),
    sequence(time(validity.fromMs), time(validity.untilMs)),
    commonName(name),
    publicKeyInfo(publicKey),
    der(FIELD.extensions, sequence(...extensions, ...keyIds)),
  );
  const signature = der(TAG.bits, Buffer.from([0]), sign('sha256', body, signer));
  return { certificate: new X509Certificate(sequence(body, algorithm, signature)).toString(), privateKey };
}

export function createAuthority(validity: Validity): Identity {
  const noIntermediates = der(TAG.integer, Buffer.from([0]));
  return certify(`Poolstat CA ${randomBytes(4).toString('hex')}`, validity, [
    extension('basicConstraints', sequence(TRUE, noIntermediates), { critical: true }),
    extension('keyUsage', der(TAG.bits, KEY_USAGE.signCertificates), { critical: true }),
  ]);
}

/** `names` are host names and IP addresses. */
export function issueServerCertificate(authority: Identity, names: string[], validity: Validity): Identity {
  const extensions = [
    extension('basicConstraints', sequence(), { critical: true }),
    extension('keyUsage', der(TAG.bits, KEY_USAGE.signHandshakes), { critical: true }),
    extension('extendedKeyUsage', sequence(oid('serverAuth'))),
    extension('subjectAltName', sequence(...names.map(alternativeName))),
  ];
  return certify('Poolstat aggregator', validity, extensions, authority);
}
