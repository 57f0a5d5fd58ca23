import type { NodeAttribution } from '../totals/attribution.js';
import { type Block, BLOCK_REPORTS, emptyBlock, type Entity, NODE_ENTITY, valuesOf } from './block.js';
import {
  ALLOCATION_COLUMNS,
  type Column,
  DEVICE_COLUMNS,
  NODE_COLUMNS,
  TIERED_DEVICE_IDS,
  TIERED_NODE_IDS,
} from './columns.js';
import { advanceTier, type Chunk, observeInTier, stepOf, TIERS, type TierState } from './tiers.js';

/** A node that has had more devices than this over its life gets no history of further ones. */
export const MAX_DEVICES_EVER = 1024;

export interface HistoryState {
  /** Every device that the node has had. History names one by its place here, from 1. */
  deviceIds: string[];
  /** In the order of TIERS. */
  tiers: TierState[];
}

/** Turns a node's reports, in order, into raw blocks and tier points. */
export class HistoryWriter {
  readonly blocks: Block[] = [];
  /** Completed chunks, in the order of TIERS. */
  readonly chunks: Chunk[][] = TIERS.map(() => []);
  private readonly entities: Map<string, number>;
  /** The latest reports of the last block, which the tiers have yet to take in, and the entities that they list. */
  private untiered = 0;
  private readonly untieredEntities = new Set<number>();

  constructor(private readonly state: HistoryState) {
    this.entities = new Map(state.deviceIds.map((id, at) => [id, at + 1]));
  }

  add(attribution: NodeAttribution, fromMs: number, toMs: number): void {
    const isFull = (this.blocks.at(-1)?.spans.length ?? BLOCK_REPORTS) === BLOCK_REPORTS;
    if (isFull || this.state.tiers[0]!.open?.timeMs !== stepOf(toMs, TIERS[0].stepMs)) {
      this.updateTiers();
      TIERS.forEach(({ stepMs }, tier) => {
        const chunk = advanceTier(this.state.tiers[tier]!, stepMs, toMs);
        if (chunk) this.chunks[tier]!.push(chunk);
      });
    }
    if (isFull) this.blocks.push(emptyBlock());
    const block = this.blocks.at(-1)!;
    const at = block.spans.push({ fromMs, toMs }) - 1;
    this.untiered++;

    record(block, at, NODE_ENTITY, NODE_COLUMNS, attribution);
    this.untieredEntities.add(NODE_ENTITY);
    for (const { sample } of attribution.devices) {
      const entity = this.entityOf(sample.id);
      if (!entity) continue;
      record(block, at, entity, DEVICE_COLUMNS, sample);
      this.untieredEntities.add(entity);
    }
    for (const holder of attribution.holders)
      if (holder.sample) record(block, at, holder.sample.id, ALLOCATION_COLUMNS, holder);
  }

  /** Call it after the last report. The tiers take in a step's reports together, which costs far less than one by one. */
  updateTiers(): void {
    for (const entity of this.untieredEntities) {
      const { spans, values } = this.blocks.at(-1)!;
      const run = { first: spans.length - this.untiered, count: this.untiered, stride: BLOCK_REPORTS };
      const ids = entity === NODE_ENTITY ? TIERED_NODE_IDS : TIERED_DEVICE_IDS;
      for (const { open } of this.state.tiers) observeInTier(open!, entity, values.get(entity)!, run, ids);
    }
    this.untieredEntities.clear();
    this.untiered = 0;
  }

  private entityOf(deviceId: string): number | undefined {
    const { deviceIds } = this.state;
    if (!this.entities.has(deviceId) && deviceIds.length < MAX_DEVICES_EVER) {
      this.entities.set(deviceId, deviceIds.push(deviceId));
    }
    return this.entities.get(deviceId);
  }
}

function record<Source>(block: Block, at: number, entity: Entity, columns: Column<Source>[], source: Source): void {
  const values = valuesOf(block, entity, columns.at(-1)!.id + 1);
  for (const { id, read, step } of columns) {
    const value = read(source);
    if (value !== undefined) values[id * BLOCK_REPORTS + at] = Math.round(value / step);
  }
}
