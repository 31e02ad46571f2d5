import assert from 'node:assert/strict';

export const REGIONS: readonly string[] = ['a', 'b', 'c'];

/** A site is one life of a region. The first lives are 0, 1 and 2, and a wipe adds 3. */
export const regionOf = (site: number): string => REGIONS[site % REGIONS.length] ?? assert.fail();
