import { Disk, type Directory } from '../world/disk.js';
import type { File } from '../world/file.js';
import type { Fault, Storm } from './storm.js';

/** Each harms the disk of the storm's victim, and says what it did, or nothing if it found nothing to harm. */
type Harm = (storm: Storm, disk: Disk) => string | undefined;

function anyFile({ random }: Storm, { files }: Directory, pattern: RegExp): [string, File] | [] {
  const matches = [...files].filter(([name, file]) => pattern.test(name) && file.bytes.length > 0);
  return matches.length > 0 ? random.pick(matches) : [];
}

function flipIn(storm: Storm, directory: Directory, pattern: RegExp): string | undefined {
  const [name, file] = anyFile(storm, directory, pattern);
  if (!file) return undefined;
  const position = storm.random.between(0, file.bytes.length - 1);
  file.flipBit(position, storm.random.between(0, 7));
  return `a bit flips in byte ${position} of ${name}`;
}

function removeFrom(storm: Storm, directory: Directory, pattern: RegExp): string | undefined {
  const [name] = anyFile(storm, directory, pattern);
  return name && directory.files.delete(name) ? `the file ${name} vanishes` : undefined;
}

const flipInJournal: Harm = ({ random }, { lastBatch }) => {
  // A second flip could take out the batch's marker.
  if (!lastBatch || lastBatch.mend) return undefined;
  const { file, start, end, hasLostPower } = lastBatch;
  const position = random.between(random.pick([0, start]), end - 1);
  const bit = random.between(0, 7);
  const flip = () => {
    file.flipBit(position, bit);
  };
  if (position >= start && hasLostPower) return undefined;
  if (position >= start) lastBatch.mend = flip;
  flip();
  return `a bit flips in byte ${position} of the journal`;
};

const harmIndexRow: Harm = ({ random }, { index }) => {
  if (!index?.rows.size) return undefined;
  const [key, value] = random.pick([...index.rows]);
  const flipped = Buffer.from(value);
  const position = random.between(0, value.length - 1);
  flipped.writeUInt8(value.readUInt8(position) ^ (1 << random.between(0, 7)), position);
  const isLost = random.chance(0.5);
  index.damage(key, isLost ? undefined : flipped);
  return `the index row ${Buffer.from(key, 'latin1').toString('hex')} ${isLost ? 'vanishes' : 'has a bit flipped'}`;
};

const harmWholeIndex: Harm = ({ random, victim }, disk) => {
  if (!disk.index) return undefined;
  victim.kill(random.scaled(20, 2000));
  if (random.chance(0.5)) disk.index.isUnreadable = true;
  else disk.index = undefined;
  return disk.index ? 'the index no longer opens' : 'the index vanishes';
};

const harmCookie: Harm = (storm, disk) =>
  storm.random.pick([flipIn, removeFrom])(storm, storm.random.pick([disk.root, disk.journal]), /^cookie$/);

const wipe: Harm = (storm) => {
  storm.victim.kill(storm.lasting(`${storm.victim.host} is down for a new disk`));
  storm.victim.disk = new Disk(storm.world);
  storm.world.count('disk wiped');
  return 'the disk is wiped';
};

const removeJournalFile: Harm = (storm, disk) => removeFrom(storm, disk.journal, /^\d$/);

function inflict(storm: Storm, harm: Harm, isSeenOnlyAtStart: boolean): void {
  const { victim, cluster, world, random } = storm;
  const { disk } = victim;
  const what = harm(storm, disk);
  if (!what) return;
  world.trace(`FAULT on ${victim.host}, ${what}`);
  cluster.damagedDisks.add(disk);
  storm.hasLatentDamage ||= isSeenOnlyAtStart;
  if (random.chance(isSeenOnlyAtStart ? 0.7 : 0.2)) victim.kill(storm.lasting(`${victim.host} is killed`, 20, 2000));
}

function harming(isSeenOnlyAtStart: boolean, ...harms: Harm[]): Fault {
  return (storm) => {
    inflict(storm, storm.random.pick(harms), isSeenOnlyAtStart);
  };
}

/** The newest entries are on two bookies only. One of those loses them, and the other is slow to speak to recovery. */
const loseOneOfTwoCopies: Fault = async (storm) => {
  const { world, cluster, random, victim } = storm;
  const owner = storm.busyBroker();
  const others = cluster.bookies.filter((bookie) => bookie !== victim);
  const laggard = random.pick(others);
  laggard.pause(storm.lasting(`${laggard.host} is frozen`, 100, 200));
  await storm.amidSends();
  await world.kernel.sleep(20);
  owner.kill(storm.lasting(`${owner.host} is killed`, 20, 500));
  laggard.kill(20);
  inflict(storm, random.pick([removeJournalFile, removeJournalFile, flipInJournal, wipe]), true);
  victim.kill(20);
  const slow = random.pick(others.filter((bookie) => bookie !== laggard));
  slow.pause(storm.lasting(`${slow.host} is frozen`, 1000, 5000));
};

export const DAMAGE_FAULTS = [
  harming(true, flipInJournal, flipInJournal, removeJournalFile),
  harming(
    false,
    (storm, disk) => flipIn(storm, disk.entryLogs, /\.log$/),
    (storm, disk) => removeFrom(storm, disk.entryLogs, /\.log$/),
  ),
  harming(true, harmIndexRow, harmIndexRow, harmWholeIndex),
  harming(true, harmCookie),
  harming(false, wipe),
  loseOneOfTwoCopies,
];
