import type { TopicRecord } from '../../../proto/generated/geminga/TopicRecord.js';
import type { NewLedger } from '../../../lib/ledger/ledgers.js';
import { TopicName } from '../../../lib/log/names.js';
import { outwaitOutage, type Put } from '../../../lib/metadata/store.js';
import { BrokerError } from '../errors.js';
import { guarded, type Tenure } from '../ownership/tenure.js';
import type { TopicLife } from './offloaders.js';

/** Makes the transaction that records a new ledger, from the put of the record that refers to it. */
type Refer = (put: Put) => ReturnType<NewLedger['reference']>;

const lastTurns = new WeakMap<TopicLife, Promise<unknown>>();

/**
 * For the creation of a segment or an annex. It compares the topic's record and writes it again, so that an attempt which
 * reaches the store late cannot bring back a ledger deleted meanwhile. So those of one loaded topic take turns.
 */
export function addLedger<Writer>(
  tenure: Tenure,
  life: TopicLife,
  create: (refer: Refer, topic: TopicRecord) => Promise<Writer>,
): Promise<Writer> {
  const { topics } = tenure.region;
  const { path } = TopicName.parse(life.topic);
  const turn = Promise.resolve(lastTurns.get(life)).then(async () => {
    const row = await outwaitOutage(tenure.signal, () => topics.get(path));
    if (row?.value.origin !== life.origin) throw new BrokerError('tryAgain', `${life.topic} has been deleted`);
    const rewrite = topics.put(path, row.value);
    return create((put) => guarded(tenure, { referrer: put.key, guards: [row], puts: [put, rewrite] }), row.value);
  });
  lastTurns.set(
    life,
    turn.then(
      () => undefined,
      () => undefined,
    ),
  );
  return turn;
}
