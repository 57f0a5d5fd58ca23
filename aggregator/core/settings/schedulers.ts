import { checkPoolName } from '../../../common/names.js';
import { asDurationMs, list, section, value } from '../../../common/setting-types.js';
import { HOUR_MS, MINUTE_MS } from '../../../common/units.js';
import { asHttpUrl, readEntries } from './scheduler-entries.js';

export const schedulerSettings = {
  schedulerMetrics: list('URL', 'the metrics of one replica of Volcano, kube-scheduler, Nomad or Slurm', asHttpUrl),
  schedulerPool: value('NAME', 'the pool of the schedulers that name none', 'default', checkPoolName),
  schedulerIntervalMs: value('DURATION', 'how often to read each scheduler', '15s', asDurationMs(100, 5 * MINUTE_MS)),
  schedulerTimeoutMs: value(
    'DURATION',
    "how long a scheduler's source may take",
    '10s',
    asDurationMs(100, 5 * MINUTE_MS),
  ),
  schedulers: section('schedulers to read, with their sources and credentials', readEntries),
  retainSchedulerMinuteMs: value(
    'DURATION',
    'how long to keep scheduler history by the minute',
    '3d',
    asDurationMs(HOUR_MS),
  ),
};
