import assert from 'node:assert/strict';
import type { NewEntry } from '../../lib/log/entry.js';
import { LOG_START } from '../../lib/log/position.js';
import { decodePayload } from '../../lib/wire/payload.js';
import { TwinPairs } from '../../services/broker/cursors/twin-pairs.js';
import { payloadOf } from '../broker/raw-client.js';
import { Random } from '../simulator/world/random.js';
import { TwinsRig, type Held } from './twins-rig.js';

const [EAST, WEST, NORTH] = [1, 2, 3];
const nextTurn = () => new Promise(setImmediate);
const textOf = ({ entry }: Pick<Held, 'entry'>) => decodePayload(entry.payload).body.toString();
const shownIn = (rig: TwinsRig) => rig.held.filter(({ isShown }) => isShown);
const cursorOf = (rig: TwinsRig) => rig.cursors.get('s') ?? rig.cursors.create('s', LOG_START.vector);
const owedIn = (rig: TwinsRig) =>
  shownIn(rig).filter(({ origin, sequence }) => !cursorOf(rig).isAcked(origin, sequence));

function entryOf(text: string, publishTime: number, producerName = 'p'): NewEntry {
  const payload = payloadOf(0, text, { publishTime, producerName });
  return { payload, batchSize: 0, originTime: publishTime, publishTime };
}

function ack(rig: TwinsRig, { origin, sequence }: Held) {
  const cursor = cursorOf(rig);
  if (cursor.ack(origin, sequence, sequence + 1)) rig.cursors.changesTo(cursor).ack(origin, sequence, sequence + 1);
}

/** The next few entries of one origin that `to` lacks, whoever wrote them. */
function replicate(from: TwinsRig, to: TwinsRig, origin: number, countMax = Infinity) {
  const lacked = from.held.filter((held) => held.origin === origin && held.sequence > to.log.lastSequence(origin));
  for (const { entry } of lacked.slice(0, countMax)) to.log.append(origin, entry);
}

function shareAcks(from: TwinsRig, to: TwinsRig) {
  for (const record of from.shared) to.cursors.mergeFromPeer(record);
}

async function store(rig: TwinsRig, origin: number, entries: readonly NewEntry[]) {
  for (const entry of entries) rig.log.append(origin, entry);
  await rig.settle();
}

async function play(seed: number) {
  const random = new Random(seed);
  const rigs = [EAST, WEST, NORTH].map((origin) => new TwinsRig(origin));
  // Two share a name, and their clocks differ and step back.
  const producers = ['p', 'p', 'q'].map((name) => ({ name, clockMs: 1000, pending: [] as NewEntry[] }));
  const acked = new Set<string>();
  const sent = new Map(rigs.map((rig) => [rig, new Set<NewEntry>()]));
  for (let step = 0; step < 250; step++) {
    const [rig, other, producer] = [random.pick(rigs), random.pick(rigs), random.pick(producers)];
    const action = random.between(0, 19);
    if (action < 4) {
      producer.clockMs += random.between(-3, 10);
      producer.pending = producer.pending.slice(-random.between(1, 3));
      producer.pending.push(entryOf(`m${step}`, producer.clockMs, producer.name));
      for (const entry of producer.pending) {
        if (!sent.get(rig)?.has(entry)) rig.log.append(rig.origin, entry);
        sent.get(rig)?.add(entry);
      }
    } else if (action < 8) replicate(other, rig, random.pick(rigs).origin, random.between(1, 6));
    else if (action < 12) for (let count = random.between(1, 4); count > 0; count--) rig.confirmWrite();
    else if (action < 15) {
      for (let count = random.between(1, 12); count > 0 && rig.isBusy; count--) {
        rig.answerRead();
        await nextTurn();
      }
    } else if (action < 17) rig.save(random.chance(0.4));
    else if (action < 18) shareAcks(other, rig);
    else if (action < 19 && owedIn(rig).length > 0) {
      const held = random.pick(owedIn(rig));
      ack(rig, held);
      rig.save();
      acked.add(textOf(held));
    } else if (random.chance(0.2)) rig.foldCursorLog();
    else if (random.chance(0.5)) await rig.takeOver();
    if (random.chance(0.5)) await nextTurn();
  }

  for (const rig of rigs) await rig.settle();
  for (const rig of rigs) {
    for (const other of rigs) replicate(other, rig, other.origin);
    await rig.settle();
  }
  // With no acks that follow from others passed on, each region has to draw them for itself.
  for (const rig of rigs) for (const other of rigs) shareAcks(other, rig);
  let hiddenCount = 0;
  for (const rig of rigs) {
    const all = [...new Set(rigs.flatMap(({ held }) => held.map(textOf)))].sort();
    const owed = all.filter((text) => !acked.has(text));
    assert.deepEqual(shownIn(rig).map(textOf).sort(), all, `seed ${seed}`);
    assert.deepEqual(owedIn(rig).map(textOf).sort(), owed, `seed ${seed}`);
    assert.equal(cursorOf(rig).backlog(rig.log.end.vector), owed.length, `seed ${seed}`);
    hiddenCount += rig.held.length - all.length;
  }
  return hiddenCount;
}

describe('twins', () => {
  it('are shown once and acknowledged as one in each of three logs, whatever the order of events', async () => {
    let hiddenCount = 0;
    for (let seed = 1; seed <= 40; seed++) hiddenCount += await play(seed);
    assert(hiddenCount > 1000, `only ${hiddenCount} were hidden`);
  });

  it('cost no read while each producer stays in its region', async () => {
    const rig = new TwinsRig(EAST);
    for (let timeMs = 1000; timeMs < 1020; timeMs++) {
      await store(rig, EAST, [entryOf('east', timeMs, 'in east')]);
      await store(rig, WEST, [entryOf('west', timeMs + (timeMs === 1000 ? 1 : 0), 'in west')]);
      rig.save(true);
      await rig.takeOver();
    }
    assert.deepEqual([rig.readCount, shownIn(rig).length], [0, 40]);
  });

  it('are searched for near their time, however long the log has grown since', async () => {
    const rig = new TwinsRig(WEST);
    await store(rig, EAST, [entryOf('replicated', 1)]);
    const resent = entryOf('resent', 12);
    await store(rig, WEST, [entryOf('earlier', 10), resent]);
    for (let timeMs = 13; timeMs < 200; timeMs++) await store(rig, WEST, [entryOf('later', timeMs)]);
    await store(rig, EAST, [entryOf('stranded', 11), resent]);
    assert.deepEqual(rig.held.filter(({ isShown }) => !isShown).map(textOf), ['resent']);
    assert(rig.readCount < 10, `${rig.readCount} blocks were read`);
  });

  it('are found past a long stretch of other origins without reading it', async () => {
    const rig = new TwinsRig(NORTH);
    await store(rig, EAST, [entryOf('replicated', 1)]);
    for (let timeMs = 10; timeMs < 300; timeMs++) await store(rig, NORTH, [entryOf('other', timeMs, 'q')]);
    await store(rig, EAST, [entryOf('later', 2), entryOf('resent', 11)]);
    await store(rig, EAST, [entryOf('early', 5, 'q')]);
    await store(rig, WEST, [entryOf('resent', 11), entryOf('replicated', 1)]);
    assert.deepEqual(rig.held.filter(({ isShown }) => !isShown).map(textOf), ['resent', 'replicated']);
    assert(rig.readCount < 150, `${rig.readCount} blocks were read`);
  });

  it('are found for a producer that thousands of others have pushed out of memory', async () => {
    const rig = new TwinsRig(WEST);
    await store(rig, EAST, [entryOf('replicated', 1)]);
    const entries = Array.from({ length: 2500 }, (_, index) => entryOf(`m${index}`, 10 + index, `p${index}`));
    await store(rig, WEST, entries);
    rig.save(true);
    assert(rig.cursors.state.checkpoint?.twins?.origins.every(({ spans }) => spans.length <= 2000));
    await rig.takeOver();
    await store(rig, EAST, entries.slice(5, 6));
    assert.equal(rig.held.at(-1)?.isShown, false);
  });

  it("hold up only their own region's entries while the log cannot be read", async () => {
    const rig = new TwinsRig(WEST);
    const resent = entryOf('resent', 10);
    await store(rig, WEST, [resent]);
    rig.failsReads = true;
    rig.log.append(EAST, resent);
    rig.log.append(WEST, entryOf('new', 20));
    const local = rig.log.settle(WEST);
    while (rig.readCount === 0 || rig.held.length < 2) {
      await nextTurn();
      rig.answerRead();
      rig.confirmWrite();
    }
    await local;
    assert.equal(rig.log.lastSequence(EAST), 1);
    rig.failsReads = false;
    await rig.settle();
    assert.deepEqual([rig.held.length, shownIn(rig).map(textOf)], [3, ['resent', 'new']]);
  });

  it('are not owed where either is before the start, until a peer lowers that', async () => {
    const [rig, peer] = [new TwinsRig(WEST), new TwinsRig(EAST)];
    for (const origin of [WEST, EAST]) await store(rig, origin, [entryOf('resent', 10)]);
    const cursor = rig.cursors.create('s', new Map([[EAST, 1]]));
    assert.deepEqual([owedIn(rig), cursor.backlog(rig.log.end.vector)], [[], 0]);
    cursorOf(peer);
    peer.save();
    shareAcks(peer, rig);
    assert.deepEqual([owedIn(rig).map(textOf), cursor.backlog(rig.log.end.vector)], [['resent'], 1]);
  });

  it('are left out of a cumulative ack only where the consumer began after one of them', async () => {
    const rig = new TwinsRig(WEST);
    for (const origin of [WEST, EAST]) await store(rig, origin, [entryOf('a', 10), entryOf('b', 11)]);
    assert.deepEqual(cursorOf(rig).spareIn(EAST, 1, 3, LOG_START.vector), []);
    assert.deepEqual(cursorOf(rig).spareIn(EAST, 1, 3, new Map([[WEST, 1]])), [[1, 2]]);
  });

  it('may come in the other order after a restore has lost them', async () => {
    const rig = new TwinsRig(NORTH);
    for (const origin of [WEST, EAST]) await store(rig, origin, [entryOf('resent', 10)]);
    rig.save(true);
    rig.blocks = [];
    await rig.takeOver();
    for (const origin of [EAST, WEST]) await store(rig, origin, [entryOf('resent', 10)]);
    await rig.takeOver();
    assert.deepEqual(owedIn(rig).map(textOf), ['resent']);
  });

  it('are paired again when dispatch meets one whose pair has been forgotten', async () => {
    const rig = new TwinsRig(WEST);
    for (const origin of [WEST, EAST]) await store(rig, origin, [entryOf('resent', 10)]);
    rig.cursors.state.pairs = undefined;
    ack(rig, rig.held[0] ?? assert.fail());
    assert.equal(cursorOf(rig).backlog(rig.log.end.vector), 1);
    cursorOf(rig).twins?.onUnpaired?.(1);
    while (cursorOf(rig).backlog(rig.log.end.vector) > 0) await rig.settle();
    rig.save();
    assert(rig.shared.some(({ acks }) => acks.some(({ origin }) => origin === EAST)));
  });

  it('take one run for a stream of resends, and a bounded number for any', () => {
    const pairs = new TwinPairs();
    const add = (hiddenSequence: number, shownSequence: number) => {
      pairs.add({ hiddenOrigin: EAST, hiddenSequence, shownOrigin: WEST, shownSequence, count: 1 });
    };
    for (let sequence = 1; sequence <= 1000; sequence++) add(sequence, sequence + 7);
    assert.deepEqual(
      pairs.runs.map(({ count }) => count),
      [1000],
    );
    for (let sequence = 1001; sequence <= 60_000; sequence++) add(sequence, 2 * sequence);
    assert(pairs.runs.length <= 50_000);
    assert.equal(pairs.shownFor(EAST, 60_000)?.otherFirst, 120_000);
  });
});
