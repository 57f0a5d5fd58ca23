import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { writeFileAtomically } from '../../../common/data-dir.js';
import { errnoOf, messageOf, PoolstatError } from '../../../common/errors.js';

const SEALING_KEY_FILE = 'sealing.key';
const SEAL_FORMAT = '1';

/** The secrets folder: what must not be in Redis. The aggregators of one store share it, or hold copies. */
export class Secrets {
  readonly folder: string;

  constructor({ secretsDir, dataDir }: { secretsDir: string | undefined; dataDir: string }) {
    this.folder = secretsDir ?? join(dataDir, 'secrets');
  }

  /** Makes what is missing now, so that a copy of the folder taken after the first start is whole. */
  async prepare(): Promise<void> {
    await this.ensure(SEALING_KEY_FILE, () => `${randomBytes(32).toString('hex')}\n`);
  }

  /** A file's text, made first if need be. Of aggregators that make it at the same moment, one wins for all. */
  async ensure(name: string, make: () => string | Promise<string>): Promise<string> {
    const path = join(this.folder, name);
    try {
      if (!existsSync(path)) {
        mkdirSync(this.folder, { recursive: true, mode: 0o700 });
        const draft = `${path}.${randomBytes(4).toString('hex')}`;
        writeFileAtomically(draft, await make());
        try {
          linkSync(draft, path);
        } catch (error) {
          if (errnoOf(error) !== 'EEXIST') throw error;
        } finally {
          rmSync(draft);
        }
      }
      return readFileSync(path, 'utf8');
    } catch (error) {
      throw new PoolstatError(
        'precondition',
        `cannot use ${path} (${errnoOf(error) ?? messageOf(error)}); give this user the folder, or choose another --secrets-dir`,
      );
    }
  }

  /** AES-256-GCM, tied to the key's id so that a sealed secret cannot be moved to another key. */
  seal(id: string, secret: string): string {
    const nonce = randomBytes(12);
    const cipher = createCipheriv('aes-256-gcm', this.sealingKey(), nonce).setAAD(Buffer.from(id));
    const body = Buffer.concat([cipher.update(secret), cipher.final()]);
    return [SEAL_FORMAT, ...[nonce, body, cipher.getAuthTag()].map((part) => part.toString('base64url'))].join('.');
  }

  unseal(id: string, sealed: string): string {
    const [, nonce, body, tag] = sealed.split('.').map((part) => Buffer.from(part, 'base64url'));
    try {
      const decipher = createDecipheriv('aes-256-gcm', this.sealingKey(), nonce!, { authTagLength: 16 });
      decipher.setAAD(Buffer.from(id)).setAuthTag(tag!);
      return Buffer.concat([decipher.update(body!), decipher.final()]).toString();
    } catch {
      throw new PoolstatError(
        'precondition',
        `signing key ${id} was made with another secrets folder; give every aggregator the same --secrets-dir, or make a new key`,
      );
    }
  }

  private sealingKey(): Buffer {
    const path = join(this.folder, SEALING_KEY_FILE);
    const key = Buffer.from(readFileSync(path, 'utf8').trim(), 'hex');
    if (key.length !== 32) throw new PoolstatError('precondition', `${path} is damaged; restore it from a backup`);
    return key;
  }
}
