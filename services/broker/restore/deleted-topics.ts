import { schemaPathOf, SchemaStore } from '../../../lib/metadata/schema-store.js';
import { settingName } from '../../../lib/metadata/settings.js';
import type { Life } from './lives.js';
import type { Attempt } from './parts.js';

/**
 * Drops the policies and schemas of the backup's topics that have been deleted since, which a namesake would inherit.
 * A partitioned one counts as deleted once all its partitions are. Their records tell, so this must come before those go.
 */
export async function forgetDeletedTopics({ region, batch }: Attempt, lives: readonly Life[]): Promise<void> {
  const recorded = lives.filter(({ record }) => record);
  const deleted = new Map(recorded.map(({ name: { base } }) => [base.path, base]));
  for (const { name, fate } of recorded) if (fate === 'live') deleted.delete(name.base.path);
  const schemas = new SchemaStore(region);
  for (const name of deleted.values()) {
    await batch.delete(region.settings.key(settingName('topics', name.path)));
    await schemas.drop(schemaPathOf(name), async ({ puts = [], deletes = [] }) => {
      // So that the batch has room to write these in one transaction.
      await batch.flush();
      for (const put of puts) await batch.put(put);
      for (const key of deletes) await batch.delete(key);
      await batch.flush();
    });
  }
}
