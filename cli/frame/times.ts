import { invalid, quote } from '../../common/errors.js';
import { formatOffset, momentsShowing, parseOffsetMs, type Zone } from '../../common/formats/time-zone.js';
import { DAY_MS, floorTo, HOUR_MS, MINUTE_MS, parseDurationMs, SECOND_MS } from '../../common/units.js';

// A "wall" time is what a clock in the zone shows, counted as if it were UTC.

const WEEKDAYS = ['monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday', 'sunday'];
const CLOCK =
  /(?:^|\s|(?<=\d)t)(\d{1,2})(?::(\d\d)(?::(\d\d(?:\.\d+)?))?|(?=\s?[ap]m))\s?([ap]m)?\s?(z|utc|[+-](?:0\d|1[0-4])(?::?[0-5]\d)?)?$/;

/** Reads a time as people type it. A day or month means its start; a clock time alone, its latest occurrence. */
export function parseTime(typed: string, nowMs: number, zone: Zone): number {
  const text = typed.trim().replace(/\s+/g, ' ').toLowerCase();
  const refuse = (why: string): never => {
    throw invalid(`${quote(typed)} ${why}`);
  };
  const unreadable = (): never => refuse('is not a time such as 2h, yesterday, 03:12, 2026-11-01 or 2026-11-01T03:12Z');

  if (text === 'now') return nowMs;
  if (/^\d{10}$/.test(text)) return Number(text) * SECOND_MS;
  if (/^\d{13}$/.test(text)) return Number(text);
  if (/^-?[\d.]+$/.test(text) && !/\..*\./.test(text)) {
    refuse('is ambiguous: add a unit (30m, 2h), or write a clock time (03:12) or a date (2026-11-01)');
  }
  if (/^\d{1,2}[/.-]\d{1,2}([/.-]\d{2,4})?( |$)/.test(text)) {
    refuse('is ambiguous: the day or the month may come first; write YYYY-MM-DD');
  }
  if (/^-?\d+ ?M( ago)?$/.test(typed.trim())) refuse('is ambiguous: write m for minutes, or days (30d) for a month');
  if (/^-?\d+ ?(mo|months?)( ago)?$/.test(text))
    refuse('is ambiguous: months differ in length; write 30d or "last month"');

  const clock = CLOCK.exec(text);
  const dayText = text.slice(0, clock?.index);
  const offsetText = clock?.[5];
  const inZone: Zone = offsetText ? { name: () => offsetText, offsetMs: () => parseOffsetMs(offsetText) } : zone;
  const nowWall = nowMs + inZone.offsetMs(nowMs);
  const today = floorTo(nowWall, DAY_MS);
  const day = clock && dayText === '' ? today : parseDay(dayText, today);
  if (day === undefined) {
    const agoMs = durationAgoMs(text) ?? unreadable();
    return agoMs <= nowMs ? nowMs - agoMs : refuse('is before 1970');
  }
  if (Number.isNaN(day)) refuse('is not a date in the calendar');
  if (day < 0) refuse('is before 1970');
  // Where the clocks change at midnight, the day starts at its first moment.
  if (!clock) return momentsShowing(day, inZone)[0] ?? momentsShowing(day + HOUR_MS, inZone)[0] ?? unreadable();

  let wall = day + (timeOfDayMs(clock) ?? refuse('is not a time of day'));
  if (dayText === '' && (momentsShowing(wall, inZone)[0] ?? wall - nowWall + nowMs) > nowMs) wall -= DAY_MS;
  const moments = momentsShowing(wall, inZone);
  if (moments.length > 1) {
    const offsets = moments.map((moment) => formatOffset(inZone.offsetMs(moment))).join(' or ');
    refuse(`is ambiguous: it came twice in ${zone.name()} as the clocks went back; add ${offsets}`);
  }
  return moments[0] ?? refuse(`did not happen in ${zone.name()}: the clocks went forward over it`);
}

/** The wall time of the day's start; NaN for a date that does not exist. */
function parseDay(text: string, today: number): number | undefined {
  const date = new Date(today);
  const sinceMonday = (date.getUTCDay() + 6) % 7;
  const monthStart = (monthsAgo: number): number => Date.UTC(date.getUTCFullYear(), date.getUTCMonth() - monthsAgo);
  const named = new Map([
    ['today', today],
    ['yesterday', today - DAY_MS],
    ['tomorrow', today + DAY_MS],
    ['this week', today - sinceMonday * DAY_MS],
    ['last week', today - (sinceMonday + 7) * DAY_MS],
    ['this month', monthStart(0)],
    ['last month', monthStart(1)],
  ]).get(text.replace(/(?<=this|last)[-_]/, ' '));
  if (named !== undefined) return named;

  const weekday = WEEKDAYS.findIndex((name) => name === text || name.slice(0, 3) === text);
  if (weekday >= 0) return today - ((sinceMonday - weekday + 7) % 7) * DAY_MS;

  const match = /^(\d{4})[-/](\d{1,2})(?:[-/](\d{1,2}))?$/.exec(text);
  if (!match) return undefined;
  const [year, month, day] = [Number(match[1]), Number(match[2]) - 1, Number(match[3] ?? 1)];
  const start = new Date(Date.UTC(year, month, day));
  return start.getUTCFullYear() === year && start.getUTCMonth() === month ? start.getTime() : NaN;
}

function timeOfDayMs([, hourText, minutes = '0', seconds = '0', half]: RegExpExecArray): number | undefined {
  const hour = Number(hourText);
  if ((half ? hour < 1 || hour > 12 : hour > 23) || Number(minutes) > 59 || Number(seconds) >= 60) return undefined;
  const hours = half ? (hour % 12) + (half === 'pm' ? 12 : 0) : hour;
  return hours * HOUR_MS + Number(minutes) * MINUTE_MS + Math.round(Number(seconds) * SECOND_MS);
}

function durationAgoMs(text: string): number | undefined {
  try {
    return parseDurationMs(text.replace(/^(now ?)?-| ago$/g, ''));
  } catch {
    return undefined;
  }
}
