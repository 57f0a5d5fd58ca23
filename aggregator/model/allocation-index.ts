/**
 * Finds allocations by a prefix of their id, their job's id or their job's name. An index is a sorted set in which every
 * score is 0, so that it is ordered by its members: the search term, then what it leads to, with NUL between.
 */

const SEPARATOR = '\0';
const MAX_TERM_LENGTH = 256;

export interface Searchable {
  id: string;
  jobId: string;
  jobName: string;
}

export interface IndexEntry {
  node: string;
  /** When it ended; 0 in the index of running allocations. */
  endMs: number;
  id: string;
}

function toTerm(text: string): string {
  return text.slice(0, MAX_TERM_LENGTH).replaceAll(SEPARATOR, ' ');
}

export function termsOf({ id, jobId, jobName }: Searchable): string[] {
  return [...new Set([id, jobId, jobName].filter(Boolean).map(toTerm))];
}

export function indexEntries(terms: string[], { node, endMs, id }: IndexEntry): string[] {
  return terms.map((term) => [term, node, endMs, id].join(SEPARATOR));
}

export function runningIndexEntries(allocation: Searchable, node: string): string[] {
  return indexEntries(termsOf(allocation), { node, endMs: 0, id: allocation.id });
}

export function parseIndexEntry(member: string): IndexEntry {
  const [, node = '', endMs, ...id] = member.split(SEPARATOR);
  return { node, endMs: Number(endMs), id: id.join(SEPARATOR) };
}

/** The bounds for ZRANGEBYLEX. No UTF-8 text holds the byte 0xff. */
export function lexRange(text: string, match: 'exact' | 'prefix'): [Buffer, Buffer] {
  const start = Buffer.from(`[${toTerm(text)}${match === 'exact' ? SEPARATOR : ''}`);
  return [start, Buffer.concat([start, Buffer.from([0xff])])];
}
