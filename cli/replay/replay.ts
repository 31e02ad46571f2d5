import { MessageId } from '../../client/message-id.js';
import type { ObjectStore } from '../../lib/archive/store.js';
import type { TopicName } from '../../lib/log/names.js';
import { counted } from '../../lib/runtime/counted.js';
import { SetupError } from '../../lib/runtime/errors.js';
import { withClient, type ClientFlags } from '../client-flags.js';
import { listLives, newestFooter, notFound } from './inventory.js';
import { toJsonLines, type ByteOrder } from './json-lines.js';
import { chooseLogs, PARALLEL_REQUESTS, type StoredLog, type Wanted } from './lives.js';
import { mergeByTime } from './merge.js';
import { openEntries } from './messages.js';
import { print, showProgress, warn } from './output.js';
import { RangeReader } from './range-reader.js';
import { StoredSchemas } from './stored-schemas.js';
import { TopicSink } from './to-topic.js';

export interface ReplayFlags extends ClientFlags {
  from?: number;
  to?: number;
  toTopic?: string;
  after?: string;
  byteOrder?: ByteOrder;
}

const isoOf = (ms: number): string => new Date(ms).toISOString();

export async function list(store: ObjectStore, topic: TopicName | undefined, wanted: Wanted): Promise<void> {
  await print(
    listLives(store, topic, wanted, ({ message }) => {
      warn(message);
      process.exitCode = 1;
    }),
  );
}

async function warnOfAbsentPartitions(store: ObjectStore, logs: readonly StoredLog[]): Promise<void> {
  const last = logs.at(-1);
  if (!last || last.topic.partition < 0) return;
  // This is only advice. If the object is in the range, its damage is reported there.
  const footer = await newestFooter(store, last).catch(() => undefined);
  const count = Math.max(last.topic.partition + 1, footer?.partitions ?? 0);
  if (logs.length < count) warn(`only ${logs.length} of ${count} partitions have anything in the bucket`);
}

/** Empty if the bucket's history of every partition reaches the end of the range. */
function describeEnd(logs: readonly StoredLog[], toMs: number): string {
  const ends = logs.map((log) => log.entries.at(-1)?.end?.time ?? 0);
  const [earliestMs, latestMs] = [Math.min(...ends), Math.max(...ends)];
  if (earliestMs >= toMs) return '';
  const others = earliestMs < latestMs ? ` in one partition, and by ${isoOf(latestMs)} in the others` : '';
  return `; its history in the bucket ends at ${isoOf(earliestMs)}${others}, and anything later has not been offloaded`;
}

export async function replay(store: ObjectStore, topic: TopicName, wanted: Wanted, flags: ReplayFlags): Promise<void> {
  const { from: fromMs = 0, to: toMs = Infinity, toTopic } = flags;
  if (fromMs >= toMs) throw new SetupError(`--from (${isoOf(fromMs)}) must be before --to (${isoOf(toMs)})`);
  const after = flags.after?.split(',').map((text) => MessageId.parse(text)) ?? [];
  const logs = await chooseLogs(store, topic, wanted);
  if (logs.length === 0) throw await notFound(store, topic, wanted);
  const stray = after.find(({ partition }) => !logs.some((log) => log.topic.partition === partition));
  if (stray) throw new SetupError(`${stray.toString()} in --after is not a message of ${topic.full}`);
  if (topic.partition < 0) await warnOfAbsentPartitions(store, logs);

  const chunksAhead = Math.ceil(PARALLEL_REQUESTS / logs.length);
  const readers = logs.map((log) => new RangeReader(store, log, { fromMs, toMs }, chunksAhead));
  const entries = mergeByTime(readers.map((reader) => reader.read()));
  const runs = openEntries(entries, new StoredSchemas(store), (id) => {
    warn(`the chunked message ${id.toString()} is left out, since the rest of it was not found`);
  });
  const range = `${fromMs > 0 ? `--from ${isoOf(fromMs)} ` : ''}${toMs < Infinity ? `--to ${isoOf(toMs)} ` : ''}`;
  const tally = { messageCount: 0 };
  // A bar would be drawn across the lines.
  const hideProgress = toTopic === undefined && process.stdout.isTTY ? undefined : showProgress(readers, tally);
  try {
    if (toTopic !== undefined) {
      await withClient(flags, (client) => new TopicSink(client, toTopic, after, tally).sendAll(runs, range));
    } else if (!(await print(toJsonLines(runs, tally, flags.byteOrder)))) return;
  } finally {
    hideProgress?.();
  }
  const what = `${counted(tally.messageCount, 'message')} of ${topic.full}${toTopic === undefined ? '' : ` into ${toTopic}`}`;
  const source = `${range}--region ${logs[0]?.region}`;
  console.error(`Replayed ${what} (${source})${describeEnd(logs, toMs)}`);
}
