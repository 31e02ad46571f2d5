/** A number whenever it is a safe integer, so that `===` works and the usual case costs no BigInt. */
export type Int64 = number | bigint;

export function toInt64(value: string | bigint): Int64 {
  const approximate = Number(value);
  return Number.isSafeInteger(approximate) ? approximate : BigInt(value);
}
