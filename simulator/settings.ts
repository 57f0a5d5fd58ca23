import { checkPoolName } from '../common/names.js';
import { asDurationMs, asInteger, value } from '../common/setting-types.js';
import { HOUR_MS, MINUTE_MS, SECOND_MS } from '../common/units.js';

/** What `demo` and `simulate` share. */
export const fleetSettings = {
  pool: value('POOL', 'the pool that the nodes join', 'default', checkPoolName),
  // The aggregator takes reports that are up to 96 h late.
  historyMs: value('DURATION', 'how much of the past to send first', '1h', asDurationMs(0, 95 * HOUR_MS)),
  intervalMs: value('DURATION', 'the time that each report covers', '10s', asDurationMs(SECOND_MS, MINUTE_MS)),
  seed: value('N', 'the same seed gives the same fleet', '1', asInteger(0, 2 ** 32 - 1)),
};
