/** As the Java client's default: `String.hashCode`, over UTF-16 units, without its sign bit. */
export function partitionOfKey(key: string, partitionCount: number): number {
  let hash = 0;
  for (let at = 0; at < key.length; at++) hash = (Math.imul(hash, 31) + key.charCodeAt(at)) | 0;
  return (hash & 0x7fffffff) % partitionCount;
}
