import { DEFAULT_GRPC_PORT } from '../../common/address.js';
import { connectionSettings } from '../../common/connection.js';
import { namedZone } from '../../common/formats/time-zone.js';
import { FORMATS } from '../../common/output.js';
import {
  asAddress,
  asChoice,
  asDurationMs,
  asText,
  optional,
  type SettingsOf,
  value,
} from '../../common/setting-types.js';
import { DAY_MS } from '../../common/units.js';

/** The flags of every command that calls an aggregator. They go before or after the command's name. */
export const clientSettings = {
  address: value('HOST:PORT', 'the aggregator', `127.0.0.1:${DEFAULT_GRPC_PORT}`, asAddress(DEFAULT_GRPC_PORT)),
  ...connectionSettings,
  pool: optional('POOL', 'only this pool, by name or UUID', asText),
  format: value('FORMAT', FORMATS.join(', '), 'table', asChoice(FORMATS)),
  timeZone: optional(
    'ZONE',
    "the zone of times typed and shown, such as Asia/Shanghai (default: this host's)",
    namedZone,
  ),
  timeoutMs: value('DURATION', 'how long to wait for each answer', '30s', asDurationMs(1, DAY_MS)),
};
export type ClientSettings = SettingsOf<typeof clientSettings>;
