import { invalid, quote } from '../../common/errors.js';

/** A plain decimal from 0 to `max`. */
export function parseAmount(text: string, max: number = Infinity): number {
  if (/^(\d+\.?\d*|\.\d+)$/.test(text.trim()) && Number(text) <= max) return Number(text);
  throw invalid(`${quote(text)} is not a number ${max === Infinity ? 'such as 2.50' : `from 0 to ${max}`}`);
}
