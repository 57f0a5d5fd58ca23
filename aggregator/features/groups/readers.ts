import { invalid, messageOf, PoolstatError, quote } from '../../../common/errors.js';
import { nearest } from '../../../common/names.js';
import { asBoolean } from '../../../common/setting-types.js';
import { typingHint } from '../../../common/typing-hints.js';
import type { Findings, Path } from './findings.js';

/** Checks a value and gives its usual form. It throws if the value itself is wrong, and reports what is wrong inside it. */
export type Reader = (value: unknown, path: Path, findings: Findings) => unknown;

const MAX_TEXT_LENGTH = 2048;

/** MaxGpuQuantity, maxGpuQuantity, max_gpu_quantity and max-gpu-quantity are one key. */
export function normaliseKey(key: string): string {
  return key.toLowerCase().replace(/[-_\s]/g, '');
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Undefined if the value was refused. */
export function attempt(reader: Reader, value: unknown, path: Path, findings: Findings): unknown {
  try {
    return reader(value, path, findings);
  } catch (error) {
    if (!(error instanceof PoolstatError)) throw error;
    findings.error(path, error.message);
    return undefined;
  }
}

export function scalarText(value: unknown, maxLength: number = MAX_TEXT_LENGTH): string {
  if (typeof value !== 'string' && typeof value !== 'number' && typeof value !== 'boolean') {
    throw invalid('it must be a single value, not a list or a map');
  }
  if (`${value}`.length > maxLength) throw invalid(`it must have at most ${maxLength} characters`);
  return `${value}`;
}

export const text: Reader = (value) => scalarText(value);

/** A string with a format. The vendor writes an unset one as "", which therefore passes. */
export function formatted(check: (given: string) => string): Reader {
  return (value) => {
    const given = scalarText(value).trim();
    return given && check(given);
  };
}

export function matching(pattern: RegExp, what: string): Reader {
  return formatted((given) => {
    if (!pattern.test(given)) throw invalid(`${quote(given)} is not ${what}`);
    return given;
  });
}

export function choice(...choices: string[]): Reader {
  return formatted((given) => {
    const match = choices.find((candidate) => normaliseKey(candidate) === normaliseKey(given));
    if (!match) throw invalid(`it must be one of ${choices.join(', ')}, not ${quote(given)}`);
    return match;
  });
}

export function wholeNumber(given: string, max: number): number {
  if (!/^\d+(\.0)?$/.test(given)) throw invalid(`${quote(given)} is not a whole number of 0 or more, in digits only`);
  if (Number(given) > max) throw invalid(`it must be at most ${max}, not ${quote(given)}`);
  return Number(given);
}

export function integer(max: number = 2 ** 31 - 1): Reader {
  return (value) => (value === '' ? undefined : wholeNumber(scalarText(value).trim(), max));
}

export const boolean: Reader = (value) => (value === '' ? undefined : asBoolean(scalarText(value)));

/** The vendor's requests, and ours over gRPC, carry nested values as JSON text. */
export function unwrapJson(value: unknown): unknown {
  if (typeof value !== 'string') return value;
  if (value.trim() === '') return undefined;
  if (!/^\s*([[{]|null\s*$)/.test(value)) return value;
  try {
    return JSON.parse(value) ?? undefined;
  } catch (error) {
    throw invalid(`it is not valid JSON: ${messageOf(error)}`);
  }
}

export function listOf(item: Reader, maxItems: number): Reader {
  return (value, path, findings) => {
    const items = unwrapJson(value);
    if (items === undefined) return undefined;
    if (!Array.isArray(items)) throw invalid('it must be a list');
    if (items.length > maxItems) throw invalid(`it must have at most ${maxItems} items, not ${items.length}`);
    return items.map((member, at) => {
      if (member === null || member === '') return findings.error([...path, at], 'it is empty');
      return attempt(item, member, [...path, at], findings);
    });
  };
}

/** Gives the fields under their own names and in their own order, however they were spelled. A null is no value. */
export function record(fields: Record<string, Reader>, required: string[] = []): Reader {
  const names = new Map(Object.keys(fields).map((name) => [normaliseKey(name), name]));
  return (value, path, findings) => {
    const data = unwrapJson(value);
    if (data === undefined) return undefined;
    if (!isObject(data)) throw invalid(`it must be a map, with keys such as ${Object.keys(fields)[0]}`);
    const given = new Map<string, unknown>();
    for (const [key, member] of Object.entries(data)) {
      const name = names.get(normaliseKey(key));
      if (name === undefined) reportUnknownKey(key, names.values(), path, findings);
      else if (given.has(name)) findings.error([...path, key], `${name} is given twice`);
      else if (member !== null && member !== undefined) given.set(name, member);
    }
    const read: Record<string, unknown> = {};
    for (const [name, reader] of Object.entries(fields)) {
      const member = given.has(name) ? attempt(reader, given.get(name), [...path, name], findings) : undefined;
      if (member !== undefined) read[name] = member;
      if (required.includes(name) && (!given.has(name) || member === ''))
        findings.error([...path, name], 'it is required');
    }
    return read;
  };
}

function reportUnknownKey(key: string, known: Iterable<string>, path: Path, findings: Findings): void {
  const shown = key.slice(0, 80);
  if (findings.unknownKeys === 'warn')
    return findings.warn([...path, shown], 'there is no such field; it was left out');
  if (typingHint(shown)) return findings.error([...path, shown], `there is no such field${typingHint(shown)}`);
  const suggestion = nearest(shown, known);
  findings.error([...path, shown], `there is no such field${suggestion ? `; did you mean ${suggestion}?` : ''}`);
}
