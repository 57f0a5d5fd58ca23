import { DAY_MS, floorTo, HOUR_MS } from '../../common/units.js';
import type { Context } from '../core/context.js';
import type { Cutoffs } from '../store/retention.js';

export function cutoffsOf({ settings, clock }: Pick<Context, 'settings' | 'clock'>): Cutoffs {
  // Slots outlive the late horizon, so that a late report finds the rest of its minute.
  const slotsKeptMs = settings.lateHorizonMs + HOUR_MS;
  // The latest report can bridge a gap that is as long again.
  const changesForMs = slotsKeptMs + settings.lateHorizonMs;
  return {
    slotsMs: floorTo(clock.agoMs(slotsKeptMs), HOUR_MS),
    rawMs: clock.agoMs(settings.retainRawMs),
    fiveMinuteMs: clock.agoMs(settings.retainFiveMinuteMs),
    hourlyMs: clock.agoMs(settings.retainHourlyMs),
    // Whole hours, because an hour's bucket is folded from its minutes.
    poolMinuteMs: floorTo(clock.agoMs(Math.max(settings.retainPoolMinuteMs, slotsKeptMs)), HOUR_MS),
    poolHourlyMs: clock.agoMs(settings.retainPoolHourlyMs),
    jobsMs: clock.agoMs(settings.retainJobsMs),
    eventsMs: clock.agoMs(settings.retainEventsMs),
    cardsMs: clock.agoMs(settings.retainCardsMs),
    // A day's steps are what its billing midnight is found from, so they stay while a report can still add to them.
    ledgerFineMs: floorTo(clock.agoMs(Math.max(settings.retainLedgerFineMs, changesForMs)), DAY_MS),
    ledgerMs: floorTo(clock.agoMs(settings.retainLedgerMs), DAY_MS),
    capacityMs: floorTo(clock.agoMs(settings.retainPoolHourlyMs), DAY_MS),
  };
}
