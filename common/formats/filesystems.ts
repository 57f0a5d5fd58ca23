import type { FilesystemSample } from '../../proto/generated/poolstat/v1/report.js';

/** As df has it: reserved blocks count neither as used nor as available. */
export function usedPercent({ usedBytes, availableBytes }: FilesystemSample): number | undefined {
  if (usedBytes === undefined || availableBytes === undefined || usedBytes + availableBytes === 0) return undefined;
  return (100 * usedBytes) / (usedBytes + availableBytes);
}
