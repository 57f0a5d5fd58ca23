import { copyFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { PACKAGE_ROOT } from '../../common/package-info.js';
import { KeyServiceDefinition as Keys } from '../../proto/generated/poolstat/v1/keys.js';
import { temporaryDir } from '../support/cleanup.js';
import { startKeyedLab } from '../support/keyed-lab.js';
import { clientOf } from '../support/stack.js';

/** Each release made its own folder here. The keys protect nothing. */
const SECRETS = join(PACKAGE_ROOT, 'test/compatibility/secrets');

describe.each(readdirSync(SECRETS))('the CA of release %s', (release) => {
  const fixture = (name: string) => join(SECRETS, release, name);
  const listKeys = (lab) =>
    clientOf(lab.grpc, { keyFile: lab.adminKeyFile, caFile: fixture('ca.crt') }).call(Keys, 'listKeys', {});

  test('is kept as it is, and signs a certificate that its clients trust', async () => {
    const secretsDir = temporaryDir();
    copyFileSync(fixture('ca.key'), join(secretsDir, 'ca.key'));
    const lab = await startKeyedLab({ secretsDir, forceTls: true });
    expect((await listKeys(lab)).keys).toHaveLength(1);
    for (const name of ['ca.key', 'ca.crt']) {
      expect(readFileSync(join(secretsDir, name), 'utf8')).toBe(readFileSync(fixture(name), 'utf8'));
    }
  });

  test('has issued a certificate that still serves', async () => {
    const lab = await startKeyedLab({ tlsCertFile: fixture('server.pem'), tlsKeyFile: fixture('server.pem') });
    expect((await listKeys(lab)).keys).toHaveLength(1);
  });
});
