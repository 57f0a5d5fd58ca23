import { Cron } from 'croner';
import { invalid, messageOf, quote } from '../../../common/errors.js';
import { DAY_MS, SECOND_MS } from '../../../common/units.js';

/** The times that a cron expression names, on a clock with no time zone, in whole seconds. */
export interface Schedule {
  after(wallMs: number): number | undefined;
  atOrBefore(wallMs: number): number | undefined;
}

/** The least and greatest second, minute, hour, day of the month, month and day of the week. */
const BOUNDS = [
  [0, 59],
  [0, 59],
  [0, 23],
  [1, 31],
  [1, 12],
  [1, 7],
] as const;
const [DAY_OF_MONTH, MONTH, DAY_OF_WEEK] = [3, 4, 5];
const NAMES = new Map([
  [MONTH, 'JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC'.split(' ')],
  [DAY_OF_WEEK, 'SUN MON TUE WED THU FRI SAT'.split(' ')],
]);
/** So many days before its last, every month is still itself. */
const MAX_DAYS_BEFORE_LAST = 27;

/** Spells out names, and ranges that wrap round, such as 22-2 and NOV-FEB, which Quartz takes and croner does not. */
function spellOut(field: string, position: number): string {
  const bounds = BOUNDS[position];
  if (!bounds) return field;
  const [least, greatest] = bounds;
  const numbered = field.replace(/[A-Z]{3}/g, (name) => `${(NAMES.get(position)?.indexOf(name) ?? -1) + 1 || name}`);
  return numbered.replace(/(\d+)-(\d+)(?:\/([1-9]\d*))?/g, (range: string, from: string, to: string, step?: string) => {
    const [first, last, size] = [Number(from), Number(to), greatest - least + 1];
    if (first <= last || first > greatest || last < least) return range;
    const values: number[] = [];
    for (let at = first; at <= last + size; at += Number(step ?? 1)) values.push(at > greatest ? at - size : at);
    return values.join(',');
  });
}

/** Reads Quartz's form: second, minute, hour, day of the month, month, day of the week (1 is Sunday), optional year. */
export function parseCron(text: string): Schedule {
  const refuse = (reason: string): Error => invalid(`${quote(text)} is not a Quartz cron expression: ${reason}`);
  const fields = text.trim().toUpperCase().split(/\s+/).map(spellOut);
  if (fields.length < 6 || fields.length > 7) {
    throw refuse(`it needs 6 or 7 fields, seconds first, as in "0 0 2 * * ?", and has ${fields.length}`);
  }
  if (!/^[\dA-Z,*/?#-]+$/.test(fields.join(''))) throw refuse('it may hold only digits, names and , - * / ? L W #');
  const blanks = [DAY_OF_MONTH, DAY_OF_WEEK].filter((position) => fields[position] === '?');
  if (blanks.length !== 1 || fields.filter((field) => field.includes('?')).length !== 1) {
    throw refuse('exactly one of the day of the month and the day of the week must be ?, and no other field');
  }
  if (/(^|[,-])0+(?!\d)/.test(fields[DAY_OF_WEEK]!)) throw refuse('days of the week run from 1 (Sunday) to 7');
  if (fields[DAY_OF_WEEK] === 'L') fields[DAY_OF_WEEK] = '7';
  const daysBeforeLast = Number(/^L-(\d+)$/.exec(fields[DAY_OF_MONTH]!)?.[1] ?? 0);
  if (daysBeforeLast > MAX_DAYS_BEFORE_LAST) throw refuse(`L-N goes back ${MAX_DAYS_BEFORE_LAST} days at most`);
  if (daysBeforeLast > 0) fields[DAY_OF_MONTH] = 'L';

  let cron: Cron;
  try {
    cron = new Cron(fields.join(' '), { alternativeWeekdays: true, sloppyRanges: true, utcOffset: 0 });
  } catch (error) {
    throw refuse(messageOf(error).replace(/^CronPattern: /, ''));
  }
  const shiftMs = daysBeforeLast * DAY_MS;
  const shifted = (date: Date | null | undefined): number | undefined => (date ? date.getTime() - shiftMs : undefined);
  return {
    after: (wallMs) => shifted(cron.nextRun(new Date(wallMs + shiftMs))),
    atOrBefore: (wallMs) => shifted(cron.previousRuns(1, new Date(wallMs + shiftMs + SECOND_MS))[0]),
  };
}
