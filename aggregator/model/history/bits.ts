/**
 * Integers up to 2^53 in a code of order k, most significant bit first. A number of at most k bits is a 0 and then
 * k bits. One of k + n bits is n 1s, a 0, and then its bits after the leading 1. A good order gets within half a bit
 * of the entropy of a counter's noise, and a spike costs only twice its length.
 */

/** How many bits are moved at once, so that they fit in a small integer beside the up to 7 that are pending. */
const MAX_RUN = 22;

export function bitLength(value: number): number {
  return value < 2 ** 32 ? 32 - Math.clz32(value) : 32 + bitLength(Math.floor(value / 2 ** 32));
}

/** The order that codes numbers shortest, given how many there are of each bit length. */
export function bestOrder(countsByLength: Uint8Array, count: number): number {
  // One more adds a bit to each number that already fits, and takes one from each that is two or more bits too long.
  let order = 0;
  for (let fitting = countsByLength[0]!; count - fitting - countsByLength[order + 1]! > fitting;) {
    fitting += countsByLength[++order]!;
  }
  return order;
}

export class BitWriter {
  private buffer = Buffer.allocUnsafe(32_768);
  private length = 0;
  private pending = 0;
  private pendingBits = 0;

  bits(value: number, count: number): void {
    if (count > MAX_RUN) {
      this.bits(Math.floor(value / 2 ** MAX_RUN), count - MAX_RUN);
      return this.bits(value % 2 ** MAX_RUN, MAX_RUN);
    }
    if (this.length + 4 > this.buffer.length) this.buffer = Buffer.concat([this.buffer], 2 * this.buffer.length);
    const pending = (this.pending << count) | value;
    let left = this.pendingBits + count;
    while (left >= 8) this.buffer[this.length++] = pending >>> (left -= 8);
    this.pending = pending & ((1 << left) - 1);
    this.pendingBits = left;
  }

  coded(value: number, order: number): void {
    const length = bitLength(value);
    const extra = length - order;
    if (extra <= 0) return this.bits(value, order + 1);
    if (extra + length <= MAX_RUN) {
      return this.bits((((1 << extra) - 1) << length) | (value ^ (1 << (length - 1))), extra + length);
    }
    for (let one = 0; one < extra; one++) this.bits(1, 1);
    this.bits(value - 2 ** (length - 1), length);
  }

  /** A copy of what has been written, padded to a byte. The next write starts over. */
  take(): Buffer {
    this.bits(0, (8 - this.pendingBits) % 8);
    const written = Buffer.from(this.buffer.subarray(0, this.length));
    this.length = 0;
    return written;
  }
}

export class BitReader {
  private at = 0;
  private pending = 0;
  private pendingBits = 0;

  constructor(private readonly buffer: Buffer) {}

  /** Whether there is nothing left but padding. */
  get done(): boolean {
    return this.at >= this.buffer.length;
  }

  skipPadding(): void {
    this.pending = this.pendingBits = 0;
  }

  bits(count: number): number {
    if (count > MAX_RUN) return this.bits(count - MAX_RUN) * 2 ** MAX_RUN + this.bits(MAX_RUN);
    for (; this.pendingBits < count; this.pendingBits += 8) {
      if (this.done) throw new RangeError('stored history ends in the middle of a number');
      this.pending = (this.pending << 8) | this.buffer[this.at++]!;
    }
    const value = this.pending >>> (this.pendingBits -= count);
    this.pending &= (1 << this.pendingBits) - 1;
    return value;
  }

  coded(order: number): number {
    let extra = 0;
    while (this.bits(1) === 1) extra++;
    return extra === 0 ? this.bits(order) : 2 ** (order + extra - 1) + this.bits(order + extra - 1);
  }
}

/** Makes small negative numbers small. */
export function zigzag(value: number): number {
  return value < 0 ? -2 * value - 1 : 2 * value;
}

export function unzigzag(code: number): number {
  return code % 2 === 1 ? -(code + 1) / 2 : code / 2;
}
