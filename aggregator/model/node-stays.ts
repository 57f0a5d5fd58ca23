export const NODE_STATES = ['active', 'maintenance', 'retired'] as const;
export type NodeState = (typeof NODE_STATES)[number];

/** A time that a node spent in one pool and one state. It begins where the stay before it ends. */
export interface Stay {
  pool: string;
  state: NodeState;
  untilMs: number;
}

/** What the directory knows of where a node is, and where it was. */
export interface Whereabouts {
  pool: string;
  state: NodeState;
  stateSinceMs: number;
  /** Read it with `maintenanceEndMs`. */
  stateUntilMs?: number;
  /** Oldest first. Release 0.1.0 kept none. */
  pastStays?: Stay[];
}

/** They are needed only until the node's next report is compacted. */
const MAX_PAST_STAYS = 50;

/** When its maintenance ends by itself, or Infinity. Release 0.1.0 leaves the time of an earlier one in the record. */
export function maintenanceEndMs({ state, stateSinceMs, stateUntilMs = 0 }: Whereabouts): number {
  return state === 'maintenance' && stateUntilMs > stateSinceMs ? stateUntilMs : Infinity;
}

/** Oldest first. The first has no beginning, and the last no end. */
export function staysOf(node: Whereabouts): Stay[] {
  const { pool, state, stateSinceMs, pastStays = [] } = node;
  const untilMs = maintenanceEndMs(node);
  const afterwards: Stay[] = untilMs < Infinity ? [{ pool, state: 'active', untilMs: Infinity }] : [];
  const unrecorded: Stay[] =
    state !== 'active' && stateSinceMs > (pastStays.at(-1)?.untilMs ?? 0)
      ? [{ pool, state: 'active', untilMs: stateSinceMs }]
      : [];
  return [...pastStays, ...unrecorded, { pool, state, untilMs }, ...afterwards];
}

function moved<Node extends Whereabouts>(node: Node, { pool, state }: Omit<Stay, 'untilMs'>, nowMs: number): Node {
  if (pool === node.pool && state === node.state) return node;
  const pastStays = staysOf(node).filter((_, at, all) => (all[at - 1]?.untilMs ?? 0) < nowMs);
  return {
    ...node,
    pool,
    state,
    ...(state !== node.state && { stateSinceMs: nowMs, stateUntilMs: undefined }),
    pastStays: pastStays.map((stay) => ({ ...stay, untilMs: Math.min(stay.untilMs, nowMs) })).slice(-MAX_PAST_STAYS),
  };
}

/** A node as it is at `nowMs`: active since the end of its maintenance, if that has expired. */
export function settled<Node extends Whereabouts>(node: Node, nowMs: number): Node {
  const endMs = maintenanceEndMs(node);
  return endMs <= nowMs ? moved(node, { pool: node.pool, state: 'active' }, endMs) : node;
}

/** A node after a change of its pool or state at `nowMs`. */
export function changeStay<Node extends Whereabouts>(node: Node, change: Partial<Stay>, nowMs: number): Node {
  const { pool = node.pool, state } = change;
  if (pool === node.pool && state === undefined) return node;
  const current = settled(node, nowMs);
  return moved(current, { pool, state: state ?? current.state }, nowMs);
}

/** A node that turns out to have been in `pool` at `fromMs`. It was there until `nowMs`, for all that is known. */
export function backdateMove<Node extends Whereabouts>(node: Node, pool: string, fromMs: number, nowMs: number): Node {
  const current = settled(node, nowMs);
  const stays = staysOf(current);
  const since = staysWithin(stays, fromMs, nowMs);
  if (since.length === 0 || since[0]!.pool === pool) return node;
  const pastStays = [...staysWithin(stays, 0, fromMs), ...since.map((stay) => ({ ...stay, pool }))]
    .map(({ pool, state, untilMs }): Stay => ({ pool, state, untilMs }))
    .slice(-MAX_PAST_STAYS);
  return { ...current, pastStays };
}

/** The parts of (fromMs, toMs], each with the stay that it falls in. */
export function staysWithin(stays: readonly Stay[], fromMs: number, toMs: number): (Stay & { fromMs: number })[] {
  const parts = [];
  for (const stay of stays) {
    const untilMs = Math.min(stay.untilMs, toMs);
    if (untilMs <= fromMs) continue;
    parts.push({ pool: stay.pool, state: stay.state, fromMs, untilMs });
    fromMs = untilMs;
  }
  return parts;
}
