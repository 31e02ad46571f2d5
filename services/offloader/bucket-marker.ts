import { randomUUID } from 'node:crypto';
import { markerKey, regionFolder } from '../../lib/archive/keys.js';
import { ObjectError, type ObjectStore } from '../../lib/archive/store.js';
import type { Region } from '../../lib/metadata/region.js';
import { commit } from '../../lib/metadata/store.js';
import { SetupError } from '../../lib/runtime/errors.js';

/** As `markerKey` names it, in the region's folder. */
const MARKER = /^-([^/]+)\.marker$/;

/**
 * Ties a region to the bucket and prefix that got its first object. Otherwise a mistyped setting, or a volume that is
 * not mounted, would split the history over two places and then drop the bookies' copy.
 */
export class BucketMarker {
  constructor(
    private readonly region: Region,
    private readonly store: ObjectStore,
    private readonly prefix: string,
  ) {}

  /** Throws SetupError if the region's history is somewhere else. False if it has none yet. */
  async check(): Promise<boolean> {
    const id = (await this.region.bucket.get(''))?.value.id;
    if (id === undefined) return false;
    const key = markerKey(this.prefix, this.region.name, id);
    try {
      await this.store.read(key);
      return true;
    } catch (error) {
      if (!(error instanceof ObjectError && error.code === 'missing')) throw error;
      throw new SetupError(
        `the history of ${this.region.name} is in another bucket or prefix, as this one has no ${key}: ` +
          'go back to that one, or create this object if the history is gone for good',
      );
    }
  }

  /** After a restore that knows no marker. Takes up one that this region left here, but never a namesake's. */
  async recover(): Promise<void> {
    const { bucket, identity, name, store: metadata } = this.region;
    if (await bucket.get('')) return;
    const folder = regionFolder(this.prefix, name);
    for await (const { key } of this.store.list(folder)) {
      const id = MARKER.exec(key.slice(folder.length))?.[1];
      if (!id?.startsWith(`${identity}.`)) continue;
      await commit(metadata, { guards: [bucket.guard('', undefined)], puts: [bucket.put('', { id })] });
      return;
    }
  }

  /** Before every upload. */
  async claim(): Promise<void> {
    const { bucket, identity, name, store: metadata } = this.region;
    while (!(await this.check())) {
      const id = `${identity}.${randomUUID()}`;
      const key = markerKey(this.prefix, name, id);
      await this.store.put(key, [Buffer.from(`Geminga keeps the history of region ${name} here.\n`)]);
      const transaction = { guards: [bucket.guard('', undefined)], puts: [bucket.put('', { id })] };
      if ((await commit(metadata, transaction)) === undefined) await this.store.remove(key);
    }
  }
}
