import { ALLOCATION_READINGS, DEVICE_READINGS, NODE_READINGS, type ReadableCounter } from './readings.js';

/** A counter that has a history. Its id is its place in a block and in a tier's row. */
export type Column<Source> = ReadableCounter<Source>;

/** In the order of their ids. */
function columnsOf<Source>(counters: ReadableCounter<Source>[]): Column<Source>[] {
  return counters.filter(({ retention }) => retention !== 'none').sort((a, b) => a.id - b.id);
}

export const NODE_COLUMNS = columnsOf(NODE_READINGS);
export const DEVICE_COLUMNS = columnsOf(DEVICE_READINGS);
export const ALLOCATION_COLUMNS = columnsOf(ALLOCATION_READINGS);

const tieredIds = (columns: Column<never>[]): number[] =>
  columns.filter(({ retention }) => retention === 'tiers').map(({ id }) => id);

/** Those that are also kept in the 5-minute and hourly tiers. */
export const TIERED_NODE_IDS = tieredIds(NODE_COLUMNS);
export const TIERED_DEVICE_IDS = tieredIds(DEVICE_COLUMNS);

/** Back from whole steps. Dividing keeps 0.07 from becoming 0.07000000000000001. */
export function fromSteps(steps: number, step: number): number {
  return step < 1 ? steps / Math.round(1 / step) : steps * step;
}
