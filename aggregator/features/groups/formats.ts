/** The formats of a group's values that take more than a pattern. */
import { invalid, quote } from '../../../common/errors.js';
import { asBoolean } from '../../../common/setting-types.js';
import { KIB, MINUTE_MS, parseDurationMs } from '../../../common/units.js';
import { DEFAULT_GROUP } from '../../model/policy.js';
import { parseCron } from './cron.js';
import { formatted, isObject, type Reader, scalarText, unwrapJson, wholeNumber } from './readers.js';

const MAX_ACU = 10_000_000;
export const MAX_AUTO_STOP_MINUTES = 10_080;
const MAX_REQUIREMENT_LINES = 200;
const MAX_REQUIREMENT_LENGTH = 512;
const MAX_PARAMS_DEPTH = 16;

export const groupName = formatted((given) => {
  if (/^[A-Za-z0-9][\w-]{0,254}$/.test(given)) return given.toLowerCase() === DEFAULT_GROUP ? DEFAULT_GROUP : given;
  throw invalid(
    `${quote(given)} is not a group name: use 1 to 255 letters, digits, hyphens and underscores, a letter or digit first`,
  );
});

export const acu = formatted((given) => {
  const amount = /^(\d+(?:\.\d{1,3})?)\s*(?:acus?)?$/i.exec(given)?.[1];
  if (amount === undefined) throw invalid(`${quote(given)} is not an amount such as 16ACU`);
  if (/^[1-9]\d{0,2}\.\d{3}$/.test(amount)) {
    throw invalid(`${quote(given)} could mean thousands or a fraction; leave out the dot, or give two decimals`);
  }
  if (Number(amount) > MAX_ACU) throw invalid(`it must be at most ${MAX_ACU}ACU, not ${quote(given)}`);
  return `${Number(amount)}ACU`;
});

export const digits = formatted((given) => `${wholeNumber(given, Number.MAX_SAFE_INTEGER)}`);

export const trueOrFalse = formatted((given) => (asBoolean(given) ? 'True' : 'False'));

export function formatTime(timeMs: number): string {
  return new Date(timeMs).toISOString().replace(/\.\d+Z$/, 'Z');
}

/** An ISO time with a zone, seconds optional. Undefined for anything else, such as 30 February. */
export function parseTime(given: string): number | undefined {
  const match = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)$/i.exec(given);
  const timeMs = match ? Date.parse(`${match[1]}T${match[2]}${match[3]!.toUpperCase()}`) : NaN;
  return Number.isNaN(timeMs) || !formatTime(Date.parse(match![1]!)).startsWith(match![1]!) ? undefined : timeMs;
}

export const time = formatted((given) => {
  const timeMs = parseTime(given);
  if (timeMs === undefined) throw invalid(`${quote(given)} is not a time such as 2026-01-02T03:04:05Z`);
  return formatTime(timeMs);
});

export const autoStopInterval = formatted((given) => {
  if (/^[\d.]+$/.test(given) && Number(given) !== 0) throw invalid(`${quote(given)} needs a unit, as in ${given}m`);
  const minutes = parseDurationMs(given) / MINUTE_MS;
  if (minutes === 0 || (Number.isInteger(minutes) && minutes >= 5 && minutes <= MAX_AUTO_STOP_MINUTES))
    return `${minutes}m`;
  throw invalid(`it must be 0m (never), or whole minutes from 5m to ${MAX_AUTO_STOP_MINUTES}m, not ${quote(given)}`);
});

export const cron = formatted((given) => {
  parseCron(given);
  return given.replace(/\s+/g, ' ');
});

export function checkUser(user: string): string {
  if (/^[^,;\p{Cc}]{1,255}$/u.test(user) && user === user.trim()) return user;
  throw invalid(`${quote(user)} is not a user's name: it has 1 to 255 characters, and commas go only between names`);
}

/** One string with commas, or a list. */
export const users: Reader = (value) => {
  const joined = (Array.isArray(value) ? value : [value]).map((item) => scalarText(item, 128 * KIB)).join(',');
  const names = joined.split(/[,\uff0c]/).map((name) => name.trim());
  return [...new Set(names.filter(Boolean).map(checkUser))].join(',');
};

function checkJson(value: unknown, depth: number): void {
  if (depth > MAX_PARAMS_DEPTH) throw invalid(`it must be nested at most ${MAX_PARAMS_DEPTH} deep`);
  if (typeof value === 'number' && !(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) {
    throw invalid(`the number ${value} cannot be kept exactly; put it in quotes`);
  }
  if (typeof value === 'object' && value !== null)
    for (const member of Object.values(value)) checkJson(member, depth + 1);
}

export const anyObject: Reader = (value) => {
  const data = unwrapJson(value);
  if (data !== undefined && !isObject(data)) throw invalid('it must be a map of settings');
  checkJson(data, 0);
  return data;
};

/** What pip itself gives a meaning is taken out first: a comment, a marker's semicolon, and a single & in a URL. */
function shellCharacterIn(line: string): string | undefined {
  const rest = line
    .replace(/(^|\s)#.*/, '')
    .replace(/;(?=\s*\(?(python_|sys_platform|platform_|os_name|implementation_|extra\b))/, '')
    .replace(/:\/\/\S+/g, (url) => url.replace(/&(?=[\w.-]+=)/g, ''));
  return /[;|&$`\\]/.exec(rest)?.[0];
}

export const requirements: Reader = (value) => {
  const given = scalarText(value, Infinity);
  const lines = given.replace(/\r?\n$/, '').split(/\r?\n/);
  if (lines.length > MAX_REQUIREMENT_LINES) {
    throw invalid(`it must have at most ${MAX_REQUIREMENT_LINES} lines, not ${lines.length}`);
  }
  lines.forEach((line, at) => {
    if (line.length > MAX_REQUIREMENT_LENGTH) {
      throw invalid(`its line ${at + 1} has more than ${MAX_REQUIREMENT_LENGTH} characters`);
    }
    const character = shellCharacterIn(line);
    if (character) throw invalid(`its line ${at + 1} holds the shell character ${quote(character)}`);
  });
  return given;
};
