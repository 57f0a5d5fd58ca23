import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { temporaryDir } from '../../../test/support/cleanup.js';
import { Secrets } from './secrets.js';

async function newSecrets() {
  const secrets = new Secrets({ secretsDir: undefined, dataDir: temporaryDir() });
  await secrets.prepare();
  return secrets;
}

test('a sealed secret opens only whole, under its own id and with its own folder', async () => {
  const [secrets, other] = [await newSecrets(), await newSecrets()];
  const sealed = secrets.seal('pk1', 'the secret');
  expect(secrets.unseal('pk1', sealed)).toBe('the secret');
  expect(secrets.seal('pk1', 'the secret')).not.toBe(sealed);
  expect(() => secrets.unseal('pk2', sealed)).toThrow('signing key pk2');
  expect(() => secrets.unseal('pk1', sealed.slice(0, -4))).toThrow('signing key pk1');
  expect(() => other.unseal('pk1', sealed)).toThrow('another secrets folder');
});

test('of two makers of one file, both get the first one’s text', async () => {
  const secrets = await newSecrets();
  const texts = await Promise.all(['a', 'b'].map((text) => secrets.ensure('file', async () => text)));
  expect(texts).toEqual(['a', 'a']);
});

test('a damaged sealing key seals nothing', async () => {
  const secrets = await newSecrets();
  writeFileSync(join(secrets.folder, 'sealing.key'), 'abcd\n');
  expect(() => secrets.seal('pk1', 'the secret')).toThrow('is damaged; restore it from a backup');
});
