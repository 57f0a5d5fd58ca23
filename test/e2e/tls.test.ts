import { X509Certificate } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { get } from 'node:https';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { describe, expect, test } from '@jest/globals';
import { aggregatorSettings } from '../../aggregator/core/settings/index.js';
import { Secrets } from '../../aggregator/features/auth/secrets.js';
import {
  certify,
  createAuthority,
  type Identity,
  issueServerCertificate,
} from '../../aggregator/server/certificates.js';
import { Transport } from '../../aggregator/server/transport.js';
import { channelTo, connectionSettings } from '../../common/connection.js';
import { silentLogger } from '../../common/log.js';
import { defaultSettings } from '../../common/settings.js';
import { fingerprintOf } from '../../common/tls-files.js';
import { DAY_MS } from '../../common/units.js';
import { KeyServiceDefinition as Keys } from '../../proto/generated/poolstat/v1/keys.js';
import { StatusServiceDefinition } from '../../proto/generated/poolstat/v1/status.js';
import { temporaryDir } from '../support/cleanup.js';
import { fileOf, refusal, startKeyedLab } from '../support/keyed-lab.js';
import { report } from '../support/lab.js';
import { freePort, startRedis } from '../support/redis.js';
import { clientOf } from '../support/stack.js';
import { eventually } from '../support/wait.js';

const validity = { fromMs: Date.now() - DAY_MS, untilMs: Date.now() + DAY_MS };
const authority = await createAuthority(validity);
const filesOf = ({ certificate, privateKey }: Identity) => [fileOf(certificate), fileOf(privateKey)];
const issue = (ca: Identity, when = validity) => issueServerCertificate(ca, ['127.0.0.1'], when);

function shownAt({ port }: { port: number }, options = {}) {
  return new Promise<X509Certificate>((resolve, reject) => {
    const socket = connect({ host: '127.0.0.1', port, ...options }, () => {
      resolve(new X509Certificate(socket.getPeerCertificate().raw));
      socket.destroy();
    }).on('error', reject);
  });
}

function httpsStatus(url: string, options: object) {
  return new Promise((resolve, reject) => {
    const address = `${url.replace('http:', 'https:')}/healthz`;
    get(address, { agent: false, ...options }, (response) => resolve(response.resume().statusCode)).on('error', reject);
  });
}

test('off loopback, each listener and each client uses TLS unless told not to', async () => {
  const everywhere = { host: '0.0.0.0', port: 0 };
  const transportWith = async (given: object) => {
    const settings = {
      ...defaultSettings(aggregatorSettings),
      dataDir: temporaryDir(),
      grpcListen: everywhere,
      ...given,
    };
    const transport = new Transport(settings, silentLogger, Date.now);
    await transport.prepare(new Secrets(settings));
    return [transport.usesTls(settings.grpcListen), transport.usesTls(settings.httpListen)];
  };
  expect(await transportWith({})).toEqual([true, false]);
  expect(await transportWith({ httpListen: everywhere })).toEqual([true, true]);
  expect(await transportWith({ httpListen: everywhere, noTls: true })).toEqual([false, false]);
  const isSecure = (host: string, given = {}) =>
    channelTo({ host, port: 1 }, { ...defaultSettings(connectionSettings), ...given }).credentials._isSecure();
  expect([isSecure('127.0.0.1'), isSecure('far.example'), isSecure('far.example', { noTls: true })]).toEqual([
    false,
    true,
    false,
  ]);
});

describe('the built-in CA', () => {
  test('certifies the advertised names, refuses plain text with the remedy, and renews', async () => {
    const lab = await startKeyedLab({ forceTls: true, advertise: ['pool.example', '192.0.2.7', '2001:db8::7'] });
    const ca = readFileSync(join(lab.dataDir, 'ca.crt'));
    const first = await shownAt(lab.aggregator.grpcAddress, { ca, servername: 'pool.example' });
    expect([first.checkIP('192.0.2.7'), first.checkIP('2001:db8::7'), first.checkIP('::1')]).not.toContain(undefined);
    await expect(shownAt(lab.aggregator.grpcAddress, { ca, servername: 'other.example' })).rejects.toThrow(/altnames/);
    expect(await httpsStatus(lab.url, { ca })).toBe(200);
    await expect(fetch(`${lab.url}/healthz`)).rejects.toThrow();
    expect(await lab.admin.call(Keys, 'createJoinToken', {})).toMatchObject({
      address: `pool.example:${lab.aggregator.grpcAddress.port}`,
      caFingerprint: fingerprintOf(new X509Certificate(ca).raw),
    });

    const keyFile = fileOf(lab.adminToken);
    const list = (settings: object) => clientOf(lab.grpc, { keyFile, ...settings }).call(Keys, 'listKeys', {});
    await expect(list({})).rejects.toMatchObject(refusal('precondition', /needs TLS; give --ca-file/));
    await expect(list({ caFile: fileOf((await createAuthority(validity)).certificate) })).rejects.toThrow(
      /certificate/,
    );

    lab.nowMs += 31 * DAY_MS;
    for (const address of [lab.aggregator.grpcAddress, lab.aggregator.httpAddress]) {
      await eventually(async () => {
        expect(Date.parse((await shownAt(address, { ca })).validTo) - Date.parse(first.validTo)).toBe(31 * DAY_MS);
      });
    }
    await expect(lab.admin.call(Keys, 'listKeys', {})).resolves.toBeDefined();
  });

  test('is one CA for aggregators that share a secrets folder, and outlives a return to plain text', async () => {
    const shared = { secretsDir: temporaryDir(), redisUrl: (await startRedis()).url };
    const [one, two] = await Promise.all([1, 2].map(() => startKeyedLab({ ...shared, forceTls: true })));
    await expect(clientOf(two.grpc, { keyFile: one.adminKeyFile }).call(Keys, 'listKeys', {})).resolves.toBeDefined();
    await one.aggregator.stop();
    const plain = await startKeyedLab({ ...shared, dataDir: one.dataDir });
    await expect(plain.admin.call(Keys, 'listKeys', {})).resolves.toBeDefined();
    expect(existsSync(join(shared.secretsDir, 'ca.crt'))).toBe(true);
  });
});

describe("the operator's certificates", () => {
  const caFile = fileOf(authority.certificate);
  const ca = authority.certificate;

  test('are reloaded, and half of a replacement changes nothing', async () => {
    const [before, after] = [await issue(authority), await issue(authority)];
    const [tlsCertFile, tlsKeyFile] = filesOf(before);
    const lab = await startKeyedLab({ tlsCertFile, tlsKeyFile });
    const { grpcAddress, httpAddress, transport } = lab.aggregator;
    writeFileSync(tlsCertFile, after.certificate.replaceAll('\n', '\r\n'));
    await transport.refresh();
    expect((await shownAt(grpcAddress, { ca })).toString()).toBe(before.certificate);
    writeFileSync(tlsKeyFile, after.privateKey);
    await eventually(async () => expect((await shownAt(grpcAddress, { ca })).toString()).toBe(after.certificate));
    expect((await shownAt(httpAddress, { ca })).toString()).toBe(after.certificate);
    await expect(
      clientOf(lab.grpc, { keyFile: lab.adminKeyFile, caFile }).call(Keys, 'listKeys', {}),
    ).resolves.toBeDefined();
  });

  test('are checked against the address that the client asked for', async () => {
    const [tlsCertFile, tlsKeyFile] = filesOf(
      await issueServerCertificate(authority, ['other.example', 'poolstat.invalid'], validity),
    );
    const lab = await startKeyedLab({ tlsCertFile, tlsKeyFile });
    await expect(clientOf(lab.grpc, { caFile }).call(Keys, 'listKeys', {})).rejects.toThrow(/altnames/);
  });

  test('can be required of clients', async () => {
    // A self-signed certificate with no stated purpose serves as a client's, and as its own CA.
    const [known, stranger] = await Promise.all([1, 2].map(() => certify('client', validity, [])));
    const lab = await startKeyedLab({ tlsClientCaFile: fileOf(known.certificate) });
    const list = ([clientCertFile, clientKeyFile]: string[]) =>
      clientOf(lab.grpc, { keyFile: lab.adminKeyFile, clientCertFile, clientKeyFile }).call(Keys, 'listKeys', {});
    await expect(list(filesOf(known))).resolves.toBeDefined();
    await expect(list([])).rejects.toMatchObject({ code: 'unavailable' });
    await expect(list(filesOf(stranger))).rejects.toMatchObject({ code: 'unavailable' });
    const trust = { ca: readFileSync(join(lab.dataDir, 'ca.crt')) };
    expect(await httpsStatus(lab.url, { ...trust, cert: known.certificate, key: known.privateKey })).toBe(200);
    await expect(httpsStatus(lab.url, trust)).rejects.toThrow();
  });

  test('that cannot work stop the start, with the cause', async () => {
    const [cert, key] = filesOf(await issue(authority));
    const [oldCert, oldKey] = filesOf(await issue(authority, { fromMs: 0, untilMs: DAY_MS }));
    const startWith = (tlsCertFile: string, tlsKeyFile?: string) =>
      startKeyedLab({ tlsCertFile, tlsKeyFile, redisUrl: '/unused' });
    await expect(startWith(cert)).rejects.toThrow(/go together/);
    await expect(startWith(cert, oldKey)).rejects.toThrow(/is not that of the first certificate/);
    await expect(startWith(key, cert)).rejects.toThrow(/holds no PEM certificate/);
    await expect(startWith(oldCert, oldKey)).rejects.toThrow(/expired on/);
  });

  test('Redis takes TLS, an ACL user and a password', async () => {
    const [cert, key] = filesOf(await issue(authority));
    const port = await freePort();
    await startRedis([
      ...['--tls-port', String(port), '--tls-cert-file', cert, '--tls-key-file', key, '--tls-auth-clients', 'no'],
      ...[
        '--user',
        'default',
        'off',
        '--user',
        'poolstat',
        'on',
        '>p@ss:word',
        '~poolstat:*',
        '+@all',
        '-@dangerous',
        '+info',
      ],
    ]);
    const settings = { redisUrl: `rediss://poolstat@127.0.0.1:${port}`, redisCaFile: caFile };
    const redisPasswordFile = fileOf('p@ss:word\n');
    const lab = await startKeyedLab({ ...settings, redisPasswordFile });
    await lab.send('node', [report(lab.nowMs - 10_000, lab.nowMs)], { connection: { keyFile: lab.adminKeyFile } });
    await lab.compacted();
    expect((await lab.admin.call(StatusServiceDefinition, 'getStatus', {})).coverage?.nodesExpected).toBe(1);
    await expect(startKeyedLab({ ...settings, redisPasswordFile: fileOf('guess') })).rejects.toThrow(
      /WRONGPASS.*--redis-password-file/,
    );
    await expect(startKeyedLab({ ...settings, redisPasswordFile, redisCaFile: undefined })).rejects.toThrow(
      /certificate/,
    );
  });
});
