import type { Cluster } from '../cluster.js';
import type { Disk } from '../world/disk.js';

/** A crash is not damage: a bookie that took it for that would spend a copy of each ledger, and all may crash at once. */
export function checkLives({ world, damagedDisks }: Cluster): void {
  const ids = new Map<Disk, string>();
  world.facts.on('bookieListed', (bookie, disk) => {
    const former = ids.get(disk) ?? bookie;
    ids.set(disk, bookie);
    if (former === bookie) return;
    world.count('bookie went on under a new id');
    if (!damagedDisks.has(disk)) world.fail('lives', `${former} became ${bookie}, though its disk was not damaged`);
  });
}
