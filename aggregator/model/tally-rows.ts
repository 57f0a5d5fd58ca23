/*
 * Reads a tally's rows straight from their MessagePack. The library would make an object keyed by every row's name,
 * which was over a third of the cost of totalling 90 days. A property test holds the two to the same answer.
 */

export type TallyRow = [name: string, sums: number[]];

const WORD_BYTES = 4;

/** Gives the same string for the same bytes. A ledger repeats its names every day, and a new string is slow to look up. */
export class RowNames {
  private readonly byHash = new Map<number, { name: string; length: number; words: Int32Array }>();
  private words = new Int32Array(64);

  at(bytes: Buffer, view: DataView, start: number, length: number): string {
    if (length < WORD_BYTES) return bytes.toString(undefined, start, start + length);
    const count = Math.ceil(length / WORD_BYTES);
    if (count > this.words.length) this.words = new Int32Array(count);
    const { words } = this;
    let hash = 0;
    for (let at = 0; at < count; at++) {
      // The last word may overlap the one before it.
      const word = view.getInt32(start + Math.min(WORD_BYTES * at, length - WORD_BYTES), true);
      words[at] = word;
      hash = (Math.imul(hash, 131) + word) | 0;
    }
    const known = this.byHash.get(hash);
    let same = 0;
    if (known?.length === length) while (same < count && known.words[same] === words[same]) same++;
    if (same === count) return known!.name;
    const name = bytes.toString(undefined, start, start + length);
    this.byHash.set(hash, { name, length, words: words.slice(0, count) });
    return name;
  }
}

class Cursor {
  private at = 0;
  private readonly view: DataView;

  constructor(
    private readonly bytes: Buffer,
    private readonly names: RowNames,
  ) {
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  /** The length of the map, array or string that begins here. Lua writes an empty map as an array. */
  length(): number {
    const head = this.bytes[this.at++]!;
    if (head >= 0x80 && head < 0xc0) return head & (head < 0xa0 ? 0x0f : 0x1f);
    if (head === 0xd9) return this.unsigned(1);
    if (head === 0xda || head === 0xdc || head === 0xde) return this.unsigned(2);
    if (head === 0xdb || head === 0xdd || head === 0xdf) return this.unsigned(4);
    throw this.unexpected(head);
  }

  text(): string {
    const length = this.length();
    if (this.at + length > this.bytes.length) throw this.unexpected(undefined);
    return this.names.at(this.bytes, this.view, (this.at += length) - length, length);
  }

  number(): number {
    const { bytes } = this;
    const head = bytes[this.at++]!;
    if (head < 0x80) return head;
    if (head === 0xce) return this.view.getUint32((this.at += 4) - 4);
    if (head >= 0xcc && head <= 0xcf) return this.unsigned(1 << (head - 0xcc));
    if (head >= 0xe0) return head - 0x100;
    if (head === 0xd3) return this.signed(4) * 2 ** 32 + this.unsigned(4);
    if (head >= 0xd0 && head < 0xd3) return this.signed(1 << (head - 0xd0));
    if (head === 0xca) return bytes.readFloatBE((this.at += 4) - 4);
    if (head === 0xcb) return bytes.readDoubleBE((this.at += 8) - 8);
    if (head === 0xc0) return 0;
    throw this.unexpected(head);
  }

  private unsigned(width: number): number {
    let value = 0;
    while (width-- > 0) value = value * 256 + this.bytes[this.at++]!;
    return value;
  }

  private signed(width: number): number {
    return this.bytes.readIntBE((this.at += width) - width, width);
  }

  private unexpected(head: number | undefined): Error {
    return new Error(`a stored tally is damaged at byte ${this.at - 1}, which is ${head ?? 'past its end'}`);
  }
}

function rowsAt(cursor: Cursor): TallyRow[] {
  const rows: TallyRow[] = [];
  for (let left = cursor.length(); left > 0; left--) {
    const name = cursor.text();
    const sums = new Array<number>(cursor.length());
    for (let at = 0; at < sums.length; at++) sums[at] = cursor.number();
    rows.push([name, sums]);
  }
  return rows;
}

/** From `{name: [numbers]}`. */
export function readRows(bytes: Buffer, names: RowNames): TallyRow[] {
  return rowsAt(new Cursor(bytes, names));
}

/** From a stored tally, `[time, {name: [numbers]}]`. */
export function readTallyRows(member: Buffer, names: RowNames): TallyRow[] {
  const cursor = new Cursor(member, names);
  cursor.length();
  cursor.number();
  return rowsAt(cursor);
}
