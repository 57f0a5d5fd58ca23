import { value } from '../../../common/setting-types.js';
import { checkTimeZone } from '../../model/wall-clock.js';

export const groupSettings = {
  gpuPlanTimeZone: value('ZONE', "the time zone of the groups' GPU time plans", 'UTC', checkTimeZone),
};
