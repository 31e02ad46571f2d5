import { blockFirstEntry, blockLastEntry } from '../../../lib/ledger/block.js';
import type { ReadReply } from '../../../proto/generated/geminga/ReadReply.js';
import type { Cluster } from '../cluster.js';
import type { BookieNode } from '../nodes/bookie-node.js';
import { BookieClient } from '../world/bookie-network.js';
import { describeBlock } from './facts.js';
import { owedBlocks, REGION, type LedgerHistory } from './ledger-history.js';

interface Copy {
  readonly ledgerId: number;
  readonly bookie: string;
  readonly node: BookieNode;
  readonly blocks: Buffer[];
}

async function whyUnreadable({ world, listeners }: Cluster, { ledgerId, bookie, node, blocks }: Copy) {
  const client = new BookieClient(world, listeners, world.kernel.current, bookie, node.host);
  const [first, last] = [blocks[0], blocks.at(-1)];
  if (!first || !last) return undefined;
  const range = { firstEntry: blockFirstEntry(first), lastEntry: blockLastEntry(last), bytesMax: 1 << 20 };
  const reply = await new Promise<ReadReply | Error>((resolve) => {
    client.read({ ledgerId, ...range, fence: false }, resolve);
  });
  const isWhole = !(reply instanceof Error) && reply.blocks.equals(Buffer.concat(blocks));
  return isWhole ? undefined : `${node.host} cannot serve all of ledger ${ledgerId} from ${range.firstEntry} on`;
}

/**
 * Undefined once every fragment has a whole write quorum of running bookies, each of which has all its blocks on the
 * medium and can serve them. It reads only when the disks look right, so as not to show a bookie where its damage is.
 */
export async function findWeakness(cluster: Cluster, history: LedgerHistory): Promise<string | undefined> {
  const copies: Copy[] = [];
  for (const ledger of history.ledgers.values()) {
    const { id: ledgerId, record } = ledger;
    const owed = owedBlocks(ledger);
    for (const [index, { firstEntry, ensemble }] of record.fragments.entries()) {
      const endEntry = record.fragments[index + 1]?.firstEntry ?? Infinity;
      const blocks = owed.filter((block) => blockFirstEntry(block) >= firstEntry && blockFirstEntry(block) < endEntry);
      const fragment = `the fragment of ledger ${ledgerId} from ${firstEntry} on`;
      if (new Set(ensemble).size < record.writeQuorum) return `${fragment} has ${ensemble.length} bookies`;
      for (const bookie of ensemble) {
        const node = cluster.bookies.find(({ service }) => service?.id === bookie);
        if (!node || cluster.isDraining(bookie)) return `${fragment} still names ${bookie}`;
        const missing = blocks.find((block) => !node.disk.holds(block));
        if (missing) return `${node.host} lacks ${describeBlock(missing)}`;
        copies.push({ ledgerId, bookie, node, blocks });
      }
    }
  }
  const troubles = `geminga/${REGION}/troubles/`;
  const [trouble] = cluster.etcd.page(troubles, troubles, 1).items;
  if (trouble) return `${trouble.key} is still there`;
  return (await Promise.all(copies.map((copy) => whyUnreadable(cluster, copy)))).find(Boolean);
}
