/** Kept apart, so that a monitor query reads nothing about groups. */
export const BUCKET_KINDS = ['monitor', 'capacity'] as const;
export type BucketKind = (typeof BUCKET_KINDS)[number];

/** The sums of one period, by the name of their row. */
export interface Bucket {
  timeMs: number;
  rows: Record<string, number[]>;
}
