/** Up to this length a loop copies text faster than a call into Node does. */
const SHORT_TEXT = 48;

/** Writes UTF-8 and gives its length in bytes. The buffer must have room for three bytes a character. */
export function writeText(buffer: Buffer, text: string, at: number): number {
  if (text.length > SHORT_TEXT) return buffer.write(text, at);
  let bits = 0;
  for (let index = 0; index < text.length; index++) bits |= buffer[at + index] = text.charCodeAt(index);
  return bits < 0x80 ? text.length : buffer.write(text, at);
}
