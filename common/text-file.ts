import { isUtf8 } from 'node:buffer';
import { readFileSync } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { errnoOf, invalid, messageOf } from './errors.js';

/** The Encoding Standard's "decode": UTF-8, or UTF-16 with its byte-order mark. A stray byte becomes U+FFFD. */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes).replace(/\r\n?/g, '\n');
}

const READ_FAILURES: Record<string, string> = {
  ENOENT: 'there is no such file',
  EACCES: 'this user may not read it',
  EISDIR: 'it is a folder',
};

/**
 * Reads a file that a user named; "-" is standard input. `what` names it in an error.
 * `allowStrayBytes` is for a tool's output, where a process's name can be any bytes.
 */
export function readTextFile(path: string, what: string, { allowStrayBytes = false } = {}): string {
  try {
    const bytes = readFileSync(path === '-' ? 0 : path);
    const text = decodeText(bytes);
    if (text.includes('\0') || (!allowStrayBytes && text.includes('\ufffd') && !isUtf8(bytes))) {
      throw invalid('it is not UTF-8 or UTF-16 text; save it as UTF-8');
    }
    return text;
  } catch (error) {
    throw invalid(`cannot read the ${what} ${path}: ${READ_FAILURES[errnoOf(error) ?? ''] ?? messageOf(error)}`);
  }
}
