import type { TopicChange } from '../../../proto/generated/geminga/TopicChange.js';
import type { TopicCheckpoint } from '../../../proto/generated/geminga/TopicCheckpoint.js';
import { Cursor } from './cursor.js';

export function topicChange(origin: number, parts: Partial<TopicChange>): TopicChange {
  return { origin, deleted: false, forgottenCursors: [], cursors: [], checkpoint: null, ...parts };
}

/** Everything that the cursor log holds for one topic. A loaded topic changes it in place, and logs each change. */
export class TopicState {
  readonly cursors = new Map<string, Cursor>();
  checkpoint: TopicCheckpoint | null = null;

  constructor(readonly origin: number) {}

  /** Replaying a change that the state already reflects does no harm, provided that the later ones follow. */
  apply(change: TopicChange): void {
    if (change.deleted) {
      this.cursors.clear();
      this.checkpoint = null;
    }
    for (const name of change.forgottenCursors) this.cursors.delete(name);
    for (const record of change.cursors)
      this.cursors.set(record.name, Cursor.merge(this.cursors.get(record.name), record));
    this.checkpoint = change.checkpoint ?? this.checkpoint;
  }

  /** Each cursor is as it stands when its turn comes. */
  *toChanges(): Generator<TopicChange> {
    for (const cursor of [...this.cursors.values()]) {
      for (const record of cursor.toRecords()) yield topicChange(this.origin, { cursors: [record] });
    }
    if (this.checkpoint) yield topicChange(this.origin, { checkpoint: this.checkpoint });
  }
}
