// What every part must read alike about links.

/** What each kind of link joins: hosts, the devices of one host or rack, or a device and its host. */
export const LINK_REACH = {
  infiniband: 'fabric',
  roce: 'fabric',
  efa: 'fabric',
  nvlink: 'peers',
  hccs: 'peers',
  pcie: 'host',
} as const;

export type LinkKind = keyof typeof LINK_REACH;
export type LinkReach = (typeof LINK_REACH)[LinkKind];
export const LINK_KINDS = Object.keys(LINK_REACH) as LinkKind[];

export const LINK_STATES = ['up', 'degraded', 'down', 'unused', 'unknown'] as const;
export type LinkState = (typeof LINK_STATES)[number];

/** The kinds of fault that a link can have, the worst first. */
export const LINK_FAULT_KINDS = ['link-down', 'link-flapping', 'link-slow', 'link-errors', 'link-alarm'] as const;
export type LinkFaultKind = (typeof LINK_FAULT_KINDS)[number];

export function isLinkFault({ kind }: { kind: string }): boolean {
  return LINK_FAULT_KINDS.includes(kind as LinkFaultKind);
}

export function isLinkInTrouble({ state }: { state: string }): boolean {
  return state === 'down' || state === 'degraded';
}

const REACH_BY_KIND = new Map<string, LinkReach>(Object.entries(LINK_REACH));

/** Undefined for a kind that this version does not know. */
export function reachOf({ kind }: { kind: string }): LinkReach | undefined {
  return REACH_BY_KIND.get(kind);
}

/** Unique on its node: "mlx5_0/1" for a port of the host, and DEVICE/nvlink for a device's links. */
export function linkName(deviceId: string, id: string): string {
  return deviceId === '' ? id : `${deviceId}/${id}`;
}
