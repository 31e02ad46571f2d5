import assert from 'node:assert/strict';
import path from 'node:path';
import { MessageId, type Message } from '../../client/index.js';
import { temporaryFolder } from '../support/folders.js';
import { check } from './checker.js';
import { HistoryFile, type Event } from './history.js';
import { payloadOf, sighting } from './payloads.js';

const WORDS: Record<string, Event['kind'][]> = {
  send: ['sent', 'receipted'],
  try: ['sent'],
  receipt: ['receipted'],
  get: ['delivered'],
  ack: ['acked', 'ackReceipted'],
  tryAck: ['acked'],
  take: ['delivered', 'acked', 'ackReceipted'],
  read: ['read'],
};

/**
 * Steps are split by semicolons. `a1` is message 1 of producer a, at place 1 unless `@` gives another.
 * `open 2` opens a consumer, and it or `as 2` makes that the one that acts.
 */
function historyOf(story: string): Event[] {
  let consumer = 0;
  return story.split('; ').flatMap((step): Event[] => {
    const [word = '', ...names] = step.split(' ');
    if (word === 'open' || word === 'as') consumer = Number(names[0]);
    if (word === 'open') return [{ kind: 'opened', consumer }];
    if (word === 'as') return [];
    return (WORDS[word] ?? assert.fail(word)).flatMap((kind) =>
      names.map((name) => {
        const [sequence, place = sequence] = name.slice(1).split('@').map(Number);
        return { kind, producer: 'ab'.indexOf(name.charAt(0)), sequence, place, consumer };
      }),
    );
  });
}

function verdict(story: string, type?: 'Exclusive' | 'Shared'): string[] {
  return check(historyOf(story), type ? [{ name: 's', type }] : []).map(({ kind }) => kind);
}

describe('the chaos checker', () => {
  const passes: [string, string, ('Exclusive' | 'Shared')?][] = [
    ['a plain run', 'open 1; send a1 b2 a3; take a1 b2 a3; read a1 b2 a3', 'Exclusive'],
    ['sends with no receipt, stored or not', 'try a1 a2; send a3; read a1 a3'],
    ['concurrent sends in either order', 'try a2 b1; receipt a2 b1; read b1 a2'],
    ['a rewind to a hole', 'open 1; send a1 a2 a3; get a1; take a2; get a3; take a1 a3; read a1 a2 a3', 'Exclusive'],
    ['redelivery when an ack had no receipt', 'send a1; open 1; get a1; tryAck a1; open 2; take a1; read a1', 'Shared'],
    ['any order on a Shared subscription', 'send a1 a2; open 1; take a2 a1; read a1 a2', 'Shared'],
    ['a delivery that crossed an ack', 'send a1; open 1; open 2; take a1; as 1; get a1; read a1', 'Shared'],
  ];
  for (const [what, story, type] of passes) {
    it(`passes ${what}`, () => {
      assert.deepEqual(verdict(story, type), []);
    });
  }

  const catches: [string, string, string, ('Exclusive' | 'Shared')?][] = [
    ['lost', 'a receipted message that is gone', 'send a1 a2 a3; read a1 a3'],
    ['lost', 'a receipted tail that is gone', 'send a1 a2; read a1'],
    ['lost', 'a delivered message that is gone', 'try a1; open 1; take a1', 'Shared'],
    ['lost', 'a message that is never delivered', 'send a1 a2; open 1; take a2; read a1 a2', 'Shared'],
    ['lost', 'a hole that never comes again', 'send a1 a2; open 1; get a1; take a2; open 2; read a1 a2', 'Shared'],
    ['duplicated', 'a resend that is stored twice', 'send a1; read a1 a1@2'],
    ['duplicated', 'a receipt with another id', 'try a1; receipt a1@7; read a1'],
    ['duplicated', 'a delivery under a second id', 'send a1; open 1; get a1@2; take a1; read a1', 'Shared'],
    ['reordered', "a producer's messages swapped", 'try a1 a2; read a2@1 a1@2'],
    ['reordered', 'ids that fall', 'try a2 b1; read a2 b1'],
    ['reordered', 'a send stored ahead of an earlier receipt', 'send a2; send b1; read b1 a2'],
    ['reordered', 'Exclusive deliveries swapped', 'send a1 a2; open 1; take a2 a1; read a1 a2', 'Exclusive'],
    ['reordered', 'a rewind short of a hole', 'send a1 a2; open 1; get a1 a2 a2; ack a1 a2; read a1 a2', 'Exclusive'],
    [
      'reordered',
      'a new consumer that starts past a hole',
      'send a1 a2; open 1; get a1; open 2; take a2 a1; read a1 a2',
      'Exclusive',
    ],
    ['invented', 'a stored message that no one sent', 'send a1; read a1 a2'],
    ['invented', 'a delivery ahead of its send', 'open 1; get a1; send a1; take a1; read a1', 'Shared'],
    ['wrongly redelivered', 'a repeat to the same consumer', 'send a1; open 1; take a1; get a1; read a1', 'Exclusive'],
    [
      'wrongly redelivered',
      'a repeat to a later consumer',
      'send a1; open 1; take a1; open 2; get a1; read a1',
      'Shared',
    ],
  ];
  for (const [kind, what, story, type] of catches) {
    it(`calls ${what} ${kind}`, () => {
      assert.deepEqual(verdict(story, type), [kind]);
    });
  }

  it("calls changed bytes, and another topic's message, invented", () => {
    const judge = (topic: string, data: Buffer) => {
      const read = sighting('read', topic, { data, id: new MessageId(1n, 0n) } as Message);
      return check([{ kind: 'sent', producer: 1, sequence: 7 }, read], []).map(({ kind }) => kind);
    };
    const data = payloadOf('t', 1, 7);
    assert.deepEqual(judge('t', data), []);
    assert.deepEqual(judge('u', data), ['invented']);
    assert.deepEqual(judge('t', data.subarray(0, 3)), ['invented']);
    assert.deepEqual(judge('t', Buffer.from(data).fill(0, data.length - 1)), ['invented']);
  });

  it('judges each subscription by itself', () => {
    const both = ['one', 'other'].map((name) => ({ name, type: 'Shared' as const }));
    const [violation] = check(historyOf('send a1; open 1; take a1; read a1'), both);
    assert.match(violation?.examples.join() ?? '', /^on other, message 1 of producer 0 was never acknowledged/);
  });

  it('reads back the history that was recorded', () => {
    const events = Array.from({ length: 10_000 }, (_, index): Event => {
      const kind = index % 2 === 0 ? 'sent' : 'ackReceipted';
      const [producer, subscription, place] = [index % 7, index % 3, 2 ** 40];
      return { kind, producer, subscription, consumer: index, sequence: index, place, site: index };
    });
    const history = new HistoryFile(path.join(temporaryFolder(), 'history'));
    for (const event of events) history.record(event);
    assert.deepEqual([...history], events);
  });
});
