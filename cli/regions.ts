import { regionTag } from '../lib/metadata/stamps.js';
import { SetupError } from '../lib/runtime/errors.js';

/** The regions to run in a folder that already holds `before`. Regions may be added, but never left out. */
export function chooseRegions(
  dir: string,
  asked: string[] | undefined,
  before: string[],
  fallback: string[],
): string[] {
  const regions = asked ?? (before.length > 0 ? before : fallback);
  for (const [index, name] of regions.entries()) {
    const earlier = regions.slice(0, index);
    // Each region has a folder, and some file systems ignore case.
    if (earlier.some((other) => other.toLowerCase() === name.toLowerCase())) {
      throw new SetupError(`--regions names ${name} twice`);
    }
    const rival = earlier.find((other) => regionTag(other) === regionTag(name));
    if (rival) throw new SetupError(`regions ${rival} and ${name} would issue the same message ids: rename one`);
  }
  const missing = before.filter((name) => !regions.includes(name));
  if (missing.length > 0) {
    throw new SetupError(`${dir} holds the data of ${missing.join(', ')}: add that to --regions, or use another --dir`);
  }
  return regions;
}
