import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { formatTimeWithZone, namedZone } from '../../common/formats/time-zone.js';
import { parseTime } from './times.js';

const berlin = namedZone('Europe/Berlin');
// A Wednesday, 10:30 in Berlin.
const now = Date.parse('2026-11-18T09:30:00Z');

test.each([
  ['now', '2026-11-18T09:30:00Z'],
  ['2h', '2026-11-18T07:30:00Z'],
  ['-90m', '2026-11-18T08:00:00Z'],
  ['now-1d', '2026-11-17T09:30:00Z'],
  [' 2 Days ago ', '2026-11-16T09:30:00Z'],
  ['today', '2026-11-17T23:00:00Z'],
  ['Yesterday', '2026-11-16T23:00:00Z'],
  ['yesterday 03:12', '2026-11-17T02:12:00Z'],
  ['03:12', '2026-11-18T02:12:00Z'],
  ['3:12:45', '2026-11-18T02:12:45Z'],
  ['10:31', '2026-11-17T09:31:00Z'],
  ['09:00Z', '2026-11-18T09:00:00Z'],
  ['3pm', '2026-11-17T14:00:00Z'],
  ['12:05 am', '2026-11-17T23:05:00Z'],
  ['monday', '2026-11-15T23:00:00Z'],
  ['thu 08:00', '2026-11-12T07:00:00Z'],
  ['last week', '2026-11-08T23:00:00Z'],
  ['last-month', '2026-09-30T22:00:00Z'],
  ['this month', '2026-10-31T23:00:00Z'],
  ['2026-07', '2026-06-30T22:00:00Z'],
  ['2026/7/4', '2026-07-03T22:00:00Z'],
  ['2026-11-01 03:12', '2026-11-01T02:12:00Z'],
  ['2026-11-01T03:12:05.250Z', '2026-11-01T03:12:05.250Z'],
  ['2026-11-01T03:12+05:30', '2026-10-31T21:42:00Z'],
  ['2026-11-01 03:12:00 -0800', '2026-11-01T11:12:00Z'],
  ['2026-10-25 02:30+01:00', '2026-10-25T01:30:00Z'],
  ['1790000000', '2026-09-21T14:13:20Z'],
  ['1790000000123', '2026-09-21T14:13:20.123Z'],
])('%j is %s', (text, expected) => {
  expect(new Date(parseTime(text, now, berlin))).toEqual(new Date(expected));
});

test.each([
  ['30', 'ambiguous: add a unit'],
  ['20261101', 'ambiguous'],
  ['03/04/2026', 'the day or the month may come first'],
  ['3.4.26', 'the day or the month may come first'],
  ['1M', 'write m for minutes'],
  ['2 months ago', 'months differ in length'],
  ['2026-10-25 02:30', 'came twice in Europe/Berlin as the clocks went back; add +02:00 or +01:00'],
  ['2026-03-29 02:30', 'did not happen in Europe/Berlin'],
  ['2026-02-30', 'not a date in the calendar'],
  ['2026-13-01', 'not a date in the calendar'],
  ['25:00', 'not a time of day'],
  ['13pm', 'not a time of day'],
  ['999y', 'before 1970'],
  ['teatime', 'not a time such as'],
  ['', 'not a time such as'],
])('%j is refused', (text, reason) => {
  expect(() => parseTime(text, now, berlin)).toThrow(reason);
});

test('a day whose midnight was skipped starts when its clocks do', () => {
  expect(parseTime('2026-09-06', now, namedZone('America/Santiago'))).toBe(Date.parse('2026-09-06T04:00:00Z'));
});

test('every time that is shown can be typed back', () => {
  const zones = ['UTC', 'Europe/Berlin', 'Asia/Kathmandu', 'America/St_Johns', 'Australia/Lord_Howe'].map(namedZone);
  fc.assert(
    fc.property(fc.integer({ min: 1e9, max: 2e9 }), fc.constantFrom(...zones), (seconds, zone) => {
      expect(parseTime(formatTimeWithZone(seconds * 1000, zone), now, berlin)).toBe(seconds * 1000);
    }),
    { seed: 1 },
  );
});

test.each([
  ['CST', 'abbreviation'],
  ['Mars/Olympus', 'not a time zone'],
])('the zone %s is refused', (name, reason) => {
  expect(() => namedZone(name)).toThrow(reason);
});

test.each([
  ['EST', -5],
  ['HST', -10],
  ['JST', 9],
])('%s means one zone, and is taken', (name, hours) => {
  expect(namedZone(name).offsetMs(Date.UTC(2026, 6, 1))).toBe(hours * 3_600_000);
});
