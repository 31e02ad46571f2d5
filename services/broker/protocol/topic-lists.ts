import pLimit, { type LimitFunction } from 'p-limit';
import type { GetTopics } from '../../../proto/generated/pulsar/GetTopics.js';
import { checkPlainName } from '../../../lib/log/names.js';
import { MESSAGE_BYTES_MAX } from '../../../lib/wire/frames.js';
import { BrokerError } from '../errors.js';
import type { BrokerParts } from '../parts.js';
import type { Connection } from './connection.js';
import { serveRequest } from './requests.js';

const LISTS_AT_ONCE = 2;
/** A tag, and a length of up to two bytes. */
const NAME_FRAMING_BYTES = 3;

/** A few bytes ask for megabytes. So few lists are built at once, and none for a client that is not reading. */
export class TopicLists {
  readonly #limit = pLimit(LISTS_AT_ONCE);
  readonly #turns = new WeakMap<Connection, LimitFunction>();

  constructor(private readonly parts: BrokerParts) {}

  onGetTopics(connection: Connection, { requestId, namespace, mode }: GetTopics): void {
    const inTurn = this.#turns.get(connection) ?? pLimit(1);
    this.#turns.set(connection, inTurn);
    const answer = async (): Promise<undefined> => {
      if (!(await connection.awaitRoom())) return;
      const topics = mode === 'nonPersistent' ? [] : await this.#limit(() => this.#list(namespace));
      connection.outbox.send({ getTopicsResponse: { requestId, topics } });
    };
    serveRequest(connection, requestId, () => inTurn(answer));
  }

  async #list(namespace: string): Promise<string[]> {
    for (const part of namespace.split('/')) checkPlainName('namespace', part);
    await this.parts.catalog.namespace(namespace);
    const topics: string[] = [];
    let sizeBytes = 0;
    for await (const { name } of this.parts.region.topics.scan(`${namespace}/`)) {
      const topic = `persistent://${name}`;
      sizeBytes += Buffer.byteLength(topic) + NAME_FRAMING_BYTES;
      if (sizeBytes > MESSAGE_BYTES_MAX) {
        throw new BrokerError(
          'notAllowed',
          `the names of the topics of ${namespace} do not fit in one frame of ${MESSAGE_BYTES_MAX >> 20} MiB: ` +
            'list them with the admin API, or spread them over more namespaces',
        );
      }
      topics.push(topic);
    }
    return topics;
  }
}
