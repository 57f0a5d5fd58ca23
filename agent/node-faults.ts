import type { Fault } from '../proto/generated/poolstat/v1/report.js';
import type { AllocationReading } from './source.js';

export const ALLOCATIONS_UNKNOWN = 'allocations-unknown';

/** The states of the whole node that are events for as long as they last. */
export function nodeFaults(nodeName: string, { scheduling, incomplete }: AllocationReading): Fault[] {
  const faults: Fault[] = [];
  const add = (kind: string, severity: string, message: string): unknown =>
    faults.push({ deviceId: '', kind, severity, message, momentary: false });
  if (incomplete) {
    add(ALLOCATIONS_UNKNOWN, 'warning', `${nodeName} cannot list its allocations, so its bills may be incomplete`);
  }
  if (scheduling?.unschedulableReason) {
    const { unschedulableReason: reason, unschedulableMessage: cause } = scheduling;
    // Poolstat's own "node-down" is a node that has stopped reporting.
    const kind = reason === 'down' ? 'node-set-down' : `node-${reason}`;
    add(kind, 'info', `${nodeName} takes no new work (${reason})${cause ? `: ${cause}` : ''}`);
  }
  return faults;
}
