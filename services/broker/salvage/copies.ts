import type { Holding } from '../../../proto/generated/geminga/Holding.js';
import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import type { ListReply } from '../../../proto/generated/geminga/ListReply.js';
import type { ReadReply } from '../../../proto/generated/geminga/ReadReply.js';
import type { BookieLink } from '../../../lib/ledger/bookie-link.js';
import type { LedgerClient } from '../../../lib/ledger/ledger-client.js';
import type { ReadRange } from '../../../lib/ledger/ledgers.js';
import type { Answer } from '../../../lib/ledger/network.js';
import { BrokerError } from '../errors.js';

function ask<Reply>(link: BookieLink, call: (answer: Answer<Reply>) => void): Promise<Reply> {
  return new Promise((resolve, reject) => {
    call((reply) => {
      if (reply instanceof Error) reject(silent(link.bookie, reply.message));
      else resolve(reply);
    });
  });
}

function silent(bookie: string, cause: string): BrokerError {
  const why = `bookie ${bookie} is running but does not answer (${cause}), and may have a good copy`;
  return new BrokerError('tryAgain', `nothing is given up while ${why}: try again, or stop it`);
}

/** What one running bookie holds of one ledger. A call that fails ends the whole attempt. */
export class Copy {
  constructor(
    private readonly link: BookieLink,
    private readonly ledgerId: number,
    private readonly holding: Holding | undefined,
  ) {}

  get bookie(): string {
    return this.link.bookie;
  }

  get lastAddConfirmed(): number {
    return this.holding?.lastAddConfirmed ?? -1;
  }

  /** The first entry from this one on that it has stored, whether or not it is damaged. */
  firstHeld(from: number): number {
    const runs = this.holding?.runs ?? [];
    for (let at = 0; at < runs.length; at += 2) if ((runs[at + 1] ?? -1) >= from) return Math.max(from, runs[at] ?? 0);
    return Infinity;
  }

  get lastHeld(): number {
    return this.holding?.runs.at(-1) ?? -1;
  }

  read(range: ReadRange): Promise<ReadReply> {
    return ask(this.link, (answer) => {
      this.link.connection.read({ ledgerId: this.ledgerId, ...range, fence: false }, answer);
    });
  }
}

/**
 * Asks every running bookie, since one that has left a ledger's record may still have a copy. With `fence`, those that
 * the record names take no more of the writer's blocks.
 */
export async function findCopies(
  { roster, environment: { bookies } }: LedgerClient,
  ledgerId: number,
  record: LedgerRecord,
  fence: boolean,
): Promise<Copy[]> {
  const linksOf = (ids: string[]): BookieLink[] => ids.flatMap((id) => bookies.source(id) ?? []);
  const named = new Set(linksOf(record.fragments.flatMap(({ ensemble }) => ensemble)));
  const listed = new Set(linksOf(roster.nodes.rows().map(({ name }) => name)));
  const copies = [...new Set([...named, ...listed])].map(async (link): Promise<Copy[]> => {
    try {
      if (fence && named.has(link)) {
        await ask(link, (answer) => {
          link.connection.fence(ledgerId, answer);
        });
      }
      const { holdings } = await ask<ListReply>(link, (answer) => {
        link.connection.list({ ledgerIds: [ledgerId], after: 0 }, answer);
      });
      return [new Copy(link, ledgerId, holdings[0])];
    } catch (error) {
      // One whose lease has lapsed counts for as long as it answers.
      if (link.isListed) throw error;
      return [];
    }
  });
  return (await Promise.all(copies)).flat();
}
