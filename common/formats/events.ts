/** Every category of event, with its title in a list. */
export const EVENT_CATEGORY_TITLES = {
  fault: 'Device faults',
  node: 'Nodes',
  gap: 'Gaps in the data',
  overage: 'Overages',
  scheduler: 'Schedulers',
  store: 'The store',
  admin: 'Changes by admins',
} as const;

export type EventCategory = keyof typeof EVENT_CATEGORY_TITLES;
export const EVENT_CATEGORIES = Object.keys(EVENT_CATEGORY_TITLES) as EventCategory[];

/** The mildest first. */
export const SEVERITIES = ['info', 'warning', 'critical'] as const;
export type Severity = (typeof SEVERITIES)[number];

/** Higher is worse. A severity that this version does not know is below all others. */
export function severityRank(severity: string): number {
  return SEVERITIES.indexOf(severity as Severity);
}
