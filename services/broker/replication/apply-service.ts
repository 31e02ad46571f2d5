import type { TopicReplyInput } from '../../../proto/generated/geminga/TopicReply.js';
import type { TopicUpdate } from '../../../proto/generated/geminga/TopicUpdate.js';
import type { UpdateFrame } from '../../../proto/generated/geminga/UpdateFrame.js';
import { TopicName } from '../../../lib/log/names.js';
import { messageOf } from '../../../lib/runtime/errors.js';
import { TurnBatch } from '../../../lib/runtime/turn.js';
import { fingerprintsOf } from '../geo/fingerprints.js';
import type { Topic } from '../topic/topic.js';
import { applyUpdate } from './apply.js';
import type { ReplicationParts } from './replication-parts.js';

export interface ApplyStream {
  write(frame: { replies: TopicReplyInput[] }): unknown;
  pause(): unknown;
  resume(): unknown;
}

const APPLYING_BYTES_MAX = 64 << 20;

/** Applies the updates that one stream brings from a peer. Each gets one reply. */
export class ApplyService {
  readonly #replies: TurnBatch<TopicReplyInput>;
  /** A topic's updates wait for one load together, so they are applied in the order in which they came. */
  readonly #opening = new Map<string, Promise<Topic>>();
  #applyingBytes = 0;

  constructor(
    private readonly parts: ReplicationParts,
    private readonly peer: string,
    private readonly stream: ApplyStream,
  ) {
    this.#replies = new TurnBatch((replies) => stream.write({ replies }));
  }

  onFrame({ updates }: UpdateFrame): void {
    for (const update of updates) void (update.askedNamespace ? this.#answer(update) : this.#apply(update));
  }

  async #answer({ topic, serial, askedNamespace = '' }: TopicUpdate): Promise<void> {
    try {
      this.#replies.add({
        topic,
        serial,
        fingerprints: await fingerprintsOf(this.parts.region, askedNamespace, this.peer),
      });
    } catch (error) {
      this.#replies.add({ topic, serial, failure: messageOf(error) || 'failed' });
    }
  }

  async #apply(update: TopicUpdate): Promise<void> {
    const { topic: path, serial } = update;
    const bytes = update.runs.reduce((sum, run) => sum + run.entries.length, 1024);
    if ((this.#applyingBytes += bytes) > APPLYING_BYTES_MAX) this.stream.pause();
    const opened = this.#opening.get(path) ?? this.#open(update).finally(() => this.#opening.delete(path));
    this.#opening.set(path, opened);
    try {
      this.#replies.add(await applyUpdate(await opened, this.peer, update));
    } catch (error) {
      this.#replies.add({ topic: path, serial, failure: messageOf(error) || 'failed' });
    }
    if ((this.#applyingBytes -= bytes) <= APPLYING_BYTES_MAX / 2) this.stream.resume();
  }

  async #open(update: TopicUpdate): Promise<Topic> {
    const { catalog, topics } = this.parts;
    const name = TopicName.parse(update.topic);
    if (!topics.isLoaded(name) && !catalog.peersOf(name).includes(this.peer)) {
      throw new Error(`${name.full} is not replicated with ${this.peer} here`);
    }
    return topics.open(name, update);
  }
}
