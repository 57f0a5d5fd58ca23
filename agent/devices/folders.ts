import { readdir } from 'node:fs/promises';
import { errnoOf } from '../../common/errors.js';

/** A folder that does not exist is empty. One that cannot be read is not, so that is an error. */
export async function namesIn(folder: string): Promise<string[]> {
  try {
    return await readdir(folder);
  } catch (error) {
    if (errnoOf(error) === 'ENOENT') return [];
    throw error;
  }
}
