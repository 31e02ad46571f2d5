import type { IdsChange } from '../../../proto/generated/geminga/IdsChange.js';
import type { ServingRecord } from '../../../proto/generated/geminga/ServingRecord.js';
import type { TrailRecord } from '../../../proto/generated/geminga/TrailRecord.js';

const VECTOR_ITEM_BYTES = 16;

export function estimateIdsBytes({ trails, servings }: IdsChange): number {
  let bytes = 0;
  for (const { marks } of trails) for (const { vector } of marks) bytes += vector.length * VECTOR_ITEM_BYTES;
  for (const { subscription, starts } of servings) {
    bytes += 24 + subscription.length;
    for (const { start } of starts) bytes += 24 + subscription.length + start.length * VECTOR_ITEM_BYTES;
  }
  return bytes;
}

/** What the cursor log holds of a topic's marks and floors. A topic that was never replicated has none. */
export class StoredIds {
  trails: TrailRecord[] = [];
  readonly servings = new Map<string, ServingRecord>();

  apply({ trails, servings }: IdsChange): void {
    if (trails.length > 0) this.trails = trails;
    for (const serving of servings) this.servings.set(serving.subscription, serving);
  }

  *toChanges(): Generator<IdsChange> {
    for (const serving of [...this.servings.values()]) yield { trails: [], servings: [serving] };
    yield { trails: this.trails, servings: [] };
  }
}
