import { counted } from '../../../common/formats/quantities.js';
import { HOUR_MS } from '../../../common/units.js';
import type { Point, Series } from '../../../proto/generated/poolstat/v1/usage.js';
import type { Context } from '../../core/context.js';
import type { Range } from '../../core/scope.js';
import { LIMITS } from '../../ingest/limits.js';
import { UNMEASURED } from '../../model/buckets/metrics.js';
import { statisticsAt } from '../../model/buckets/statistics.js';
import { BLOCK_REPORTS, decodeBlock, type Entity } from '../../model/history/block.js';
import { type Column, fromSteps } from '../../model/history/columns.js';
import { decodeChunk } from '../../model/history/packed-chunk.js';
import { pointsOf, TIERS } from '../../model/history/tiers.js';
import { cutoffsOf } from '../../retention/cutoffs.js';
import { shardOf } from '../../store/key-layout.js';
import type { PoolRecord } from '../../store/pools.js';
import { compactNode } from './compact-node.js';

export type Resolution = 'raw' | (typeof TIERS)[number]['name'];

/** About 2,000 points a series at most, at the default interval. */
const LONGEST_RANGE_MS = { raw: 6 * HOUR_MS, '5m': 7 * 24 * HOUR_MS };

/** The finest that is still kept for the range and does not give too many points. */
function resolutionFor(context: Context, { sinceMs, untilMs }: Range): Resolution {
  const cutoffs = cutoffsOf(context);
  if (sinceMs >= cutoffs.rawMs && untilMs - sinceMs <= LONGEST_RANGE_MS.raw) return 'raw';
  return sinceMs >= cutoffs.fiveMinuteMs && untilMs - sinceMs <= LONGEST_RANGE_MS['5m'] ? '5m' : '1h';
}

/** As `resolutionFor`, but coarser if a full Redis has made the node give up some of that range. */
export async function keptResolution(
  context: Context,
  pools: PoolRecord[],
  node: string,
  range: Range,
): Promise<Resolution> {
  const isShed = async (detail: 'raw' | '5m'): Promise<boolean> => {
    const { shedding } = context.store;
    const inPools = pools.map((pool) => shedding.isShedAfter(shardOf(pool, node), node, detail, range.sinceMs));
    return (await Promise.all(inPools)).includes(true);
  };
  const finest = resolutionFor(context, range);
  if (finest === 'raw' && !(await isShed('raw'))) return 'raw';
  return finest === '1h' || (await isShed('5m')) ? '1h' : '5m';
}

/** The values of a node and of all that is on it, over one report or one step of a tier. */
export interface HistoryRow {
  fromMs: number;
  toMs: number;
  /** In whole steps of the column. */
  read(entity: Entity, column: number): Omit<Point, 'timeMs'> | undefined;
}

/** A stretch of one node's history in one pool. */
export interface NodePast {
  /** A device's entity is its place here, from 1. */
  deviceIds: string[];
  /** Oldest first. */
  rows: HistoryRow[];
}

export async function readNodePast(
  context: Context,
  pool: PoolRecord,
  node: string,
  resolution: Resolution,
  range: Range,
): Promise<NodePast> {
  const tier = TIERS.findIndex(({ name }) => name === resolution);
  const { stepMs = LIMITS.reportSpanMs, key = 'blocks' } = TIERS[tier] ?? {};
  // The input is read first: what is compacted in between is then in both, and the later copy replaces the earlier.
  const compaction = await compactNode(context, pool, node, 'history', range.untilMs + stepMs);
  const stored = await context.store.compacted.history(
    shardOf(pool, node),
    node,
    key,
    range.sinceMs - (tier < 0 ? 0 : stepMs),
    range.untilMs,
  );
  const { deviceIds, tiers } = compaction.state();

  const byStart = new Map<number, HistoryRow>();
  if (tier < 0) {
    for (const { spans, values } of [...compaction.history.blocks, ...stored.map(decodeBlock)]) {
      spans.forEach(({ fromMs, toMs }, at) => {
        const read: HistoryRow['read'] = (entity, column) => {
          const value = values.get(entity)?.[column * BLOCK_REPORTS + at] ?? NaN;
          return Number.isNaN(value) ? undefined : { mean: value, min: value, max: value };
        };
        byStart.set(fromMs, { fromMs, toMs, read });
      });
    }
  } else {
    const chunks = [...compaction.history.chunks[tier]!.map(({ bytes }) => bytes), ...stored];
    for (const { timeMs, rows: entities } of [...pointsOf(tiers[tier]!), ...chunks.flatMap(decodeChunk)]) {
      const read: HistoryRow['read'] = (entity, column) => {
        const found = statisticsAt(entities[entity as number], column);
        return found && { mean: found.sum / found.count, min: found.min, max: found.max };
      };
      byStart.set(timeMs, { fromMs: timeMs, toMs: timeMs + stepMs, read });
    }
  }
  const rows = [...byStart.values()].filter(({ fromMs, toMs }) => toMs > range.sinceMs && fromMs < range.untilMs);
  return { deviceIds, rows: rows.sort((a, b) => a.fromMs - b.fromMs) };
}

/** The series of one entity, over rows that may name it differently. Those with no data are left out. */
export function toSeries(
  parts: { rows: HistoryRow[]; entity: Entity }[],
  columns: Column<never>[],
  names: string[] = [],
): Series[] {
  return columns.flatMap(({ id, name, step }) => {
    if (names.length > 0 && !names.includes(name)) return [];
    const points: Point[] = [];
    for (const { rows, entity } of parts) {
      for (const row of rows) {
        const found = row.read(entity, id);
        if (!found) continue;
        const [mean, min, max] = [fromSteps(found.mean, step), fromSteps(found.min, step), fromSteps(found.max, step)];
        points.push({ timeMs: row.fromMs, mean, min, max });
      }
    }
    return points.length > 0 ? { name, points: points.sort((a, b) => a.timeMs - b.timeMs) } : [];
  });
}

/** Says so if the sums of the allocations' use are short at some points. */
export function unmeasuredNotes(series: Series[]): string[] {
  const points = series.find(({ name }) => name === UNMEASURED.name)?.points.filter(({ max }) => max > 0) ?? [];
  if (points.length === 0) return [];
  return [
    `At ${counted(points.length, 'point')}, the allocations' use leaves out CPU or memory that was unknown; see the series ${UNMEASURED.name}.`,
  ];
}

/** The longest span of any row: points further apart than this have a gap between them. */
export function stepSecondsOf(rows: HistoryRow[], fallbackMs: number): number {
  return (rows.reduce((longest, { fromMs, toMs }) => Math.max(longest, toMs - fromMs), 0) || fallbackMs) / 1000;
}
