import { DeviceServiceDefinition } from '../../../proto/generated/poolstat/v1/devices.js';
import type { Context, Feature } from '../../core/context.js';
import { handlersOn } from '../../core/handlers.js';
import { defineService } from '../../core/service.js';
import { findFreeDevices, getDeviceMap, getHealth, listDevices, listOrphans } from './devices.js';
import { listIdleHolders } from './idle.js';

export function devicesFeature(context: Context): Feature {
  const { reads } = handlersOn(context);
  const service = defineService(DeviceServiceDefinition, {
    listDevices: reads('read-nodes', listDevices),
    getDeviceMap: reads('read-nodes', getDeviceMap),
    getHealth: reads('read-nodes', getHealth),
    listOrphans: reads('read-all', listOrphans),
    findFreeDevices: reads('read-nodes', findFreeDevices),
    listIdleHolders: reads('read-jobs', listIdleHolders),
  });
  return { services: [service] };
}
