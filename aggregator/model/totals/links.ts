import { isLinkInTrouble, type LinkReach, reachOf } from '../../../common/formats/links.js';
import { addKnown } from '../../../common/units.js';
import type { LinkSample } from '../../../proto/generated/poolstat/v1/report.js';
import type { NodeAttribution } from './attribution.js';

/** In both directions together. A link that is listed beside its sum is not counted again. */
export function trafficBytesPerSecond(links: readonly LinkSample[], reach: LinkReach): number | undefined {
  let sum: number | undefined;
  for (const link of links) {
    if (link.partOf === undefined && reachOf(link) === reach)
      sum = addKnown(sum, addKnown(link.receiveBytesPerSecond, link.transmitBytesPerSecond));
  }
  return sum;
}

type Direction = 'receiveBytesPerSecond' | 'transmitBytesPerSecond';

/** Over the links of a host and of its devices. Each is undefined if no link gives it. */
export interface LinkTotals extends Record<LinkReach, Record<Direction, number | undefined>> {
  inTrouble: number | undefined;
  recentErrors: number | undefined;
}

/** A node's counters are read one after another, and eight of them come from here. */
let last: { node: NodeAttribution; totals: LinkTotals } | undefined;

export function linkTotals(node: NodeAttribution): LinkTotals {
  if (last?.node === node) return last.totals;
  const none = (): LinkTotals[LinkReach] => ({ receiveBytesPerSecond: undefined, transmitBytesPerSecond: undefined });
  const totals: LinkTotals = {
    fabric: none(),
    peers: none(),
    host: none(),
    inTrouble: undefined,
    recentErrors: undefined,
  };
  addLinks(totals, node.host.links);
  for (const { sample } of node.devices) addLinks(totals, sample.links);
  last = { node, totals };
  return totals;
}

function addLinks(totals: LinkTotals, links: readonly LinkSample[]): void {
  for (const link of links) {
    if (link.partOf !== undefined) continue;
    if (link.state !== 'unknown') totals.inTrouble = addKnown(totals.inTrouble, Number(isLinkInTrouble(link)));
    totals.recentErrors = addKnown(totals.recentErrors, link.recentErrors);
    const reach = reachOf(link);
    if (!reach) continue;
    const traffic = totals[reach];
    traffic.receiveBytesPerSecond = addKnown(traffic.receiveBytesPerSecond, link.receiveBytesPerSecond);
    traffic.transmitBytesPerSecond = addKnown(traffic.transmitBytesPerSecond, link.transmitBytesPerSecond);
  }
}
