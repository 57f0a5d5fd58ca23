import { scaleKnown } from '../../../common/units.js';
import type { LinkSample } from '../../../proto/generated/poolstat/v1/report.js';
import type { CurrentNode } from '../../features/nodes/current.js';
import { LINK_READINGS } from '../../model/history/readings.js';
import { counterFamilies } from './counter-families.js';
import { type Exposition, families, flag, type Labels, type MetricFamily } from './exposition.js';

const BYTES_PER_GIGABIT = 1e9 / 8;

const LINK: MetricFamily<LinkSample>[] = [
  ...families<LinkSample>('poolstat_link', [
    ['state', 'Its state: up, degraded, down, unused or unknown.', ({ state }) => flag({ state })],
    [
      'capacity_bytes_per_second',
      'Its rate in each direction.',
      ({ rateGbps }) => scaleKnown(rateGbps, BYTES_PER_GIGABIT),
    ],
    ['width', "Its lanes, or of a device's NVLink or HCCS the links that are up.", ({ width }) => width],
    [
      'counter_saturated',
      'A counter that is stuck at its maximum, so that errors go uncounted.',
      ({ saturatedCounters }) => saturatedCounters.map((counter) => [{ counter }, 1]),
    ],
  ]),
  ...counterFamilies('poolstat_link', LINK_READINGS, (link: LinkSample) => link),
];

/** A single link of a sum is left out, so that adding series up counts nothing twice. */
export function addLinks(out: Exposition, labels: Labels, { attribution: { host, devices } }: CurrentNode): void {
  for (const { id: device, links } of [{ id: '', links: host.links }, ...devices.map(({ sample }) => sample)]) {
    for (const link of links) {
      if (link.partOf === undefined) out.add(LINK, [labels, { device, link: link.id, kind: link.kind }], link);
    }
  }
}

export const FAULTS: MetricFamily<CurrentNode>[] = families('poolstat_node', [
  [
    'faults_total',
    'Faults that have begun, by kind and device. The kind of an Xid is xid-CODE.',
    ({ faultCounts }) => faultCounts.map(({ kind, deviceId, count }) => [{ kind, device: deviceId }, count]),
  ],
  [
    'fault',
    'A fault that is in force.',
    ({ sample }) =>
      sample.faults
        .filter(({ momentary }) => !momentary)
        .map(({ kind, severity, deviceId, part }) => [{ kind, severity, device: deviceId, part }, 1]),
  ],
]);
