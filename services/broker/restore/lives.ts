import type { ArchiveRoot } from '../../../proto/generated/geminga/ArchiveRoot.js';
import type { LedgerHeader } from '../../../proto/generated/geminga/LedgerHeader.js';
import type { SegmentRecord } from '../../../proto/generated/geminga/SegmentRecord.js';
import type { TopicRecord } from '../../../proto/generated/geminga/TopicRecord.js';
import { TopicName } from '../../../lib/log/names.js';
import type { Row } from '../../../lib/metadata/table.js';
import type { Mentions } from './cursor-logs.js';
import type { Attempt } from './parts.js';

/** All that the backup, the bucket and the bookies say of one life of a topic. */
export interface Life {
  readonly name: TopicName;
  readonly origin: number;
  /** `gone` is one that should have been deleted, though nothing says so outright. What is left of it is kept. */
  fate: 'live' | 'deleted' | 'gone';
  record?: TopicRecord;
  oldRoot?: ArchiveRoot;
  /** As the bucket has it. */
  root?: ArchiveRoot | undefined;
  /** Oldest first. */
  readonly oldSegments: Row<SegmentRecord>[];
  /** By ledger id. */
  readonly headers: Map<number, LedgerHeader>;
}

export async function gatherLives(
  { region, restoration }: Attempt,
  headers: Map<number, LedgerHeader>,
  mentions: Mentions,
  knownBeforeStamp: number,
): Promise<Life[]> {
  const lives = new Map<number, Life>();
  const lifeOf = ({ topic, origin }: { topic: string; origin: number }): Life => {
    const life = lives.get(origin) ?? {
      name: TopicName.parse(topic),
      origin,
      fate: 'live',
      oldSegments: [],
      headers: new Map(),
    };
    lives.set(origin, life);
    return life;
  };
  for await (const { name, value } of region.topics.scan())
    lifeOf({ topic: name, origin: value.origin }).record = value;
  for await (const row of region.segments.scan()) lifeOf(row.value).oldSegments.push(row);
  for await (const { value } of region.trash.scan()) lifeOf(value).fate = 'deleted';
  for await (const { value } of restoration.archivedLives.scan()) lifeOf(value).root = value.root ?? undefined;
  for (const [ledgerId, header] of headers) lifeOf(header).headers.set(ledgerId, header);
  for (const [origin, topic] of mentions.names) lifeOf({ topic, origin });
  for await (const { name, value } of region.archives.scan()) {
    const life = lives.get(Number(name));
    if (life) life.oldRoot = value;
  }

  const newestFirst = [...lives.values()].sort((one, other) => other.origin - one.origin);
  const seen = new Set<string>();
  for (const life of newestFirst) {
    const wasDeletedBeforeBackup = !life.record && life.origin < knownBeforeStamp;
    if (mentions.deleted.has(life.origin)) life.fate = 'deleted';
    else if (life.fate === 'live' && (wasDeletedBeforeBackup || seen.has(life.name.path))) life.fate = 'gone';
    if (!wasDeletedBeforeBackup) seen.add(life.name.path);
  }
  return newestFirst;
}
