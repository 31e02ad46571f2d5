import assert from 'node:assert/strict';
import type { SubscriptionFacts } from '../checker.js';
import type { Event } from '../history.js';
import { sequenceOf } from '../violations.js';
import { checkRegions, type Traits } from './checker.js';

const WORDS: Record<string, Event['kind'][]> = {
  send: ['sent', 'receipted'],
  resend: ['sent', 'receiptedAfterMove'],
  try: ['sent'],
  receipt: ['receipted'],
  get: ['delivered'],
  take: ['delivered', 'acked', 'ackReceipted'],
  tryTake: ['delivered', 'acked'],
  early: ['early'],
  garble: ['garbled'],
  follow: ['followed'],
  read: ['read'],
};
/** Region c is lost for good, and b has been wiped once. */
const SITES: Record<string, number | undefined> = { a: 0, oldB: 1, c: 2, b: 4 };

/** Messages 7 and 8 have a key of their own, 6 is delayed, and 9 names region a. */
function traitsOf(message: number): Traits {
  const sequence = sequenceOf(message);
  return {
    key: Number([7, 8].includes(sequence)),
    isDelayed: sequence === 6,
    regions: sequence === 9 ? ['a'] : undefined,
  };
}

/**
 * Steps are split by semicolons, and a site's name ahead of one says where it and the next ones happen. `p1` is message 1
 * of producer p, at place 1 unless `@` gives another. `open 2` opens a consumer, and it or `as 2` makes that the one that
 * acts. `hold` is a `read` in both survivors.
 */
function historyOf(story: string): Event[] {
  let [consumer, site] = [0, 0];
  const steps = story.replace(/hold ([^;]*)/, 'a read $1; b read $1').split('; ');
  return steps.flatMap((step): Event[] => {
    const words = step.split(' ');
    if ((words[0] ?? '') in SITES) site = SITES[words.shift() ?? ''] ?? 0;
    const [word = '', ...names] = words;
    if (word === 'open' || word === 'as') consumer = Number(names[0]);
    if (word === 'open') return [{ kind: 'opened', consumer }];
    if (word === 'as') return [];
    if (word === 'sync') return [{ kind: 'synced' }];
    return (WORDS[word] ?? assert.fail(word)).flatMap((kind) =>
      names.map((name) => {
        const [sequence, place = sequence] = name.slice(1).split('@').map(Number);
        return { kind, producer: 'pq'.indexOf(name.charAt(0)), sequence, place, consumer, site };
      }),
    );
  });
}

type Setting = SubscriptionFacts['type'] | 'zero loss' | 'reader';

function verdict(story: string, setting?: Setting) {
  const isSubscription = setting !== undefined && setting !== 'zero loss' && setting !== 'reader';
  return checkRegions(historyOf(story), {
    survivors: [0, 4],
    isZeroLoss: setting === 'zero loss',
    subscriptions: isSubscription ? [{ name: 's', type: setting }] : [],
    readerCount: Number(setting === 'reader'),
    traitsOf,
  });
}

describe('the checker of three regions', () => {
  const passes: [string, string, Setting?][] = [
    ['regions that order two origins differently', 'a send p1; b send q1; a read p1 q1@2; b read q1 p1@2'],
    ['a tail that goes with a lost region', 'c send p1 p2; hold p1'],
    ['a tail that goes with a wipe', 'oldB send p1 p2; b send p3; hold p1 p3'],
    ['a stranded tail that comes after later sends', 'oldB send p1; a send p2; hold p2 p1@3'],
    ['a resend that overtakes, under another id', 'c send p1; a resend p2@7; hold p2 p1@3'],
    ['resends of two stays in either order', 'c as 1; resend p1; as 3; resend p2; hold p2 p1@3'],
    ['a resend ahead of what was confirmed before the move', 'c send p1; resend p2; hold p2 p1@3'],
    ['a refused send that is gone', 'c try p1; a send p2; hold p2', 'zero loss'],
    ['a message in the region that it names', 'c send p9; a read p9'],
    ['a message in the region that it was sent to, too', 'b send p9; hold p9'],
    ['a delivery that goes with a lost region', 'c send p1; open 1; take p1', 'Shared'],
    ['a repeat in a region that the ack had not reached', 'a send p1; open 1; take p1; b take p1; hold p1', 'Shared'],
    ['a repeat of an ack that was lost', 'c send p1; open 1; take p1; sync; open 2; a take p1; hold p1', 'Shared'],
    ['a repeat of an ack with no receipt', 'send p1; open 1; tryTake p1; sync; open 2; take p1; hold p1', 'Shared'],
    ['a delivery that crossed an ack', 'send p1; open 1; open 2; take p1; as 1; get p1; hold p1', 'Shared'],
    ['a consumer that goes on elsewhere', 'send p1 p2; open 1; c take p1; b take p2; hold p1 p2', 'Exclusive'],
    ['two keys in either order', 'send p1 p7; open 1; take p7 p1; hold p1 p7', 'Key_Shared'],
    ["a delayed message after its key's next", 'send p6 p10; open 1; take p10 p6; hold p6 p10', 'Key_Shared'],
    ['a reader that misses what was not meant for all', 'send p1 p9; b follow p1; a read p1 p9; b read p1', 'reader'],
  ];
  for (const [what, story, setting] of passes) {
    it(`passes ${what}`, () => {
      assert.deepEqual(verdict(story, setting), []);
    });
  }

  const catches: [string, string, string, RegExp, Setting?][] = [
    ['lost', 'a receipt of a region that is left', 'a send p1', /had a receipt in a/],
    ['lost', 'a receipt for a resend', 'b resend p1', /had a receipt in b/],
    ['lost', 'a delivery of a region that is left', 'try p1; open 1; take p1', /was delivered in a/, 'Shared'],
    ['lost', 'what a reader saw in a region that is left', 'try p1; follow p1', /was followed in a/, 'reader'],
    ['lost', 'what only one survivor has', 'c send p1; a read p1', /not in b/],
    ['lost', 'what a named region lacks', 'b send p9; read p9', /not in a/],
    ['lost', "a hole in a lost region's sends", 'c send p1 p2 p3; hold p1 p3', /later ones without it/],
    ['lost', "a lost region's tail under the policy", 'c send p1 p2; hold p1', /zero-loss/, 'zero loss'],
    ['lost', "a wiped region's resend under the policy", 'oldB resend p1', /zero-loss/, 'zero loss'],
    ['duplicated', 'twins that both show', 'resend p1; a read p1; b read p1 p1@2', /in b twice/],
    ['duplicated', 'a receipt with another id', 'send p1@5; hold p1', /under another/],
    ['duplicated', 'a delivery under a second id', 'send p1; open 1; b take p1@2; hold p1', /under another/, 'Shared'],
    ['duplicated', "a reader's repeat", 'send p1; follow p1; b follow p1; hold p1', /reader 0 got/, 'reader'],
    ['reordered', 'a stream swapped in one region', 'c send p1 p2; a read p1 p2; b read p2@1 p1@2', /^in b/],
    ['reordered', 'two resends swapped', 'c resend p1 p2; hold p2 p1@3', /comes after/],
    ['reordered', 'a send ahead of a resend', 'c resend p1; send p2; hold p2 p1@3', /comes after/],
    ['reordered', 'ids that fall', 'try p2 q1; hold p2 q1', /do not rise/],
    ['reordered', 'a send ahead of an earlier receipt', 'send p2; b try q1; hold q1 p2', /receipt a gave/],
    ['reordered', "a reader's stream swapped", 'send p1 p2; follow p2 p1; hold p1 p2', /^for reader 0/, 'reader'],
    ['reordered', 'Exclusive deliveries swapped', 'send p1 p2; open 1; b take p2 p1; hold p1 p2', /ahead/, 'Exclusive'],
    [
      'reordered',
      'a standby that starts past a hole',
      'send p1 p2; open 1; get p1; open 2; take p2 p1; hold p1 p2',
      /ahead/,
      'Failover',
    ],
    [
      'reordered',
      'a key that moves while it is held',
      'send p7 p8; open 1; get p7; open 2; take p8 p7; hold p7 p8',
      /ahead/,
      'Key_Shared',
    ],
    ['invented', 'a message that no one sent', 'hold p1', /without having been sent/],
    ['invented', 'changed bytes', 'garble p1', /never sent/],
    ['leaked', 'a message in a region that it does not name', 'a send p9; hold p9', /in b, which/],
    ['skipped', 'a hole left by a move', 'send p1 p2; open 1; c get p1; a take p2; hold p1 p2', /never ack/, 'Shared'],
    ['skipped', 'what a reader passes over', 'send p1 p2; follow p2; hold p1 p2', /reader 0 missed/, 'reader'],
    ['early', 'a delayed message before its time', 'send p6; open 1; early p6; take p6; hold p6', /time/, 'Shared'],
    [
      'wrongly redelivered',
      'a repeat where it was acked',
      'send p1; open 1; c take p1; get p1; hold p1',
      /receipt/,
      'Shared',
    ],
    [
      'wrongly redelivered',
      'a repeat to a later consumer',
      'send p1; open 1; take p1; open 2; get p1; hold p1',
      /receipt/,
      'Shared',
    ],
    [
      'wrongly redelivered',
      'a repeat once acks have replicated',
      'send p1; open 1; take p1; sync; open 2; b get p1; hold p1',
      /ack from a/,
      'Shared',
    ],
  ];
  for (const [kind, what, story, example, setting] of catches) {
    it(`calls ${what} ${kind}`, () => {
      const violations = verdict(story, setting);
      assert.deepEqual(
        violations.map((violation) => violation.kind),
        [kind],
      );
      assert.match(violations[0]?.examples[0] ?? '', example);
    });
  }
});
