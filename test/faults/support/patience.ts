/** Patient enough for several seeds at once on a small machine. */
export const PATIENCE_MS = 180_000;
