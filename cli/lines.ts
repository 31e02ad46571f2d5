import { SetupError } from '../lib/runtime/errors.js';

const LF = 0x0a;
const CR = 0x0d;
const UTF8_BOM = Buffer.from('\ufeff');
const UTF16_BOMS = ['fffe', 'feff'];

/** Splits at LF or CRLF. Unlike readline it keeps the bytes, whatever their encoding, and bounds a line. */
export async function* readLines(input: AsyncIterable<Buffer>, lineBytesMax: number): AsyncGenerator<Buffer> {
  let parts: Buffer[] = [];
  let heldBytes = 0;
  let lineNumber = 1;
  const tooLong = (): Error => new SetupError(`line ${lineNumber} is over the limit of ${lineBytesMax} bytes`);
  const takeLine = (): Buffer => {
    const whole = lineNumber === 1 ? withoutBom(Buffer.concat(parts)) : Buffer.concat(parts);
    const line = whole.at(-1) === CR ? whole.subarray(0, -1) : whole;
    if (line.length > lineBytesMax) throw tooLong();
    parts = [];
    heldBytes = 0;
    lineNumber++;
    return line;
  };

  for await (const chunk of input) {
    let at = 0;
    for (let end; (end = chunk.indexOf(LF, at)) >= 0; at = end + 1) {
      parts.push(chunk.subarray(at, end));
      yield takeLine();
    }
    parts.push(chunk.subarray(at));
    heldBytes += chunk.length - at;
    if (heldBytes > UTF8_BOM.length + lineBytesMax + 1) throw tooLong();
  }
  const last = takeLine();
  if (last.length > 0) yield last;
}

function withoutBom(line: Buffer): Buffer {
  if (UTF16_BOMS.includes(line.toString('hex', 0, 2)))
    throw new SetupError('UTF-16 input is not supported: save it as UTF-8');
  return line.subarray(0, UTF8_BOM.length).equals(UTF8_BOM) ? line.subarray(UTF8_BOM.length) : line;
}
