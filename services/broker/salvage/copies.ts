import type { Holding } from '../../../proto/generated/geminga/Holding.js';
import type { LedgerRecord } from '../../../proto/generated/geminga/LedgerRecord.js';
import type { ListReply } from '../../../proto/generated/geminga/ListReply.js';
import type { ReadReply } from '../../../proto/generated/geminga/ReadReply.js';
import { verifiedBlocks } from '../../../lib/ledger/block-read.js';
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
  #damagedThrough = -1;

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

  get lastHeld(): number {
    return this.holding?.runs.at(-1) ?? -1;
  }

  /** The first entry from this one on that it has stored, and that is not known to be damaged. */
  firstWorthAsking(entry: number): number {
    const from = Math.max(entry, this.#damagedThrough + 1);
    const runs = this.holding?.runs ?? [];
    for (let at = 0; at < runs.length; at += 2) if ((runs[at + 1] ?? -1) >= from) return Math.max(from, runs[at] ?? 0);
    return Infinity;
  }

  /** Verified blocks, or none if the first is damaged. For entries that it holds, asked for in rising order. */
  async read(range: ReadRange): Promise<Buffer[]> {
    const { firstEntry, lastEntry } = range;
    const reply = await this.#ask(range);
    const blocks = verifiedBlocks(reply, this.ledgerId, firstEntry, lastEntry);
    if (blocks.length > 0) return blocks;
    // As when it has run out of file descriptors.
    if (reply.outcome === 'unknown' && reply.unreadableThrough < firstEntry) {
      throw silent(this.bookie, `it could not look for entry ${firstEntry}`);
    }
    this.#damagedThrough = Math.max(firstEntry, reply.unreadableThrough);
    return [];
  }

  probe(entry: number): Promise<ReadReply> {
    return this.#ask({ firstEntry: entry, lastEntry: entry, bytesMax: 1 });
  }

  #ask(range: ReadRange): Promise<ReadReply> {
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
  // From the store, since the mirror may not yet show a bookie that has just been started.
  const running = (await roster.nodes.table.list()).map(({ name }) => name);
  const unknown = running.find((id) => !bookies.source(id)?.isListed);
  if (unknown !== undefined) throw silent(unknown, 'it has only just started');
  const linksOf = (ids: string[]): BookieLink[] => ids.flatMap((id) => bookies.source(id) ?? []);
  const named = new Set(linksOf(record.fragments.flatMap(({ ensemble }) => ensemble)));
  const listed = new Set(linksOf(running));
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
      if (link.isListed || listed.has(link)) throw error;
      return [];
    }
  });
  return (await Promise.all(copies)).flat();
}
