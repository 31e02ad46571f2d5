/** CRC32C's polynomial, with its bits in reverse, as are all the values here. */
const POLYNOMIAL = 0x82f63b78 | 0;
const X_TO_THE_8 = 1 << 23;

function multiply(one: number, other: number): number {
  let product = 0;
  for (let bits = one, term = other; bits !== 0; bits <<= 1) {
    product ^= term & (bits >> 31);
    term = (term >>> 1) ^ (POLYNOMIAL & -(term & 1));
  }
  return product;
}

/** What moves a checksum past 1, 2, 4 and so on bytes. */
const SHIFTS = new Int32Array(32);
for (let bit = 0, shift = X_TO_THE_8; bit < SHIFTS.length; bit++, shift = multiply(shift, shift)) SHIFTS[bit] = shift;

/** The CRC32C of two runs of bytes end to end, from that of each. It takes about as long as reading 2 KiB would. */
export function joinChecksums(first: number, second: number, secondBytes: number): number {
  let shifted = first | 0;
  for (let bit = 0; secondBytes >>> bit !== 0; bit++) {
    if ((secondBytes >>> bit) & 1) shifted = multiply(SHIFTS[bit] ?? 0, shifted);
  }
  return (shifted ^ second) >>> 0;
}
