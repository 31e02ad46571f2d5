import { MARK_FILE } from '../../../services/bookie/journal-format.js';
import { Disk, type Directory } from '../world/disk.js';
import { SECTOR_BYTES, type File } from '../world/file.js';
import type { Fault, Storm } from './storm.js';

/** Each harms the disk of the storm's victim, and says what it did, or nothing if it found nothing to harm. */
type Harm = (storm: Storm, disk: Disk) => string | undefined;

function anyFile({ random }: Storm, { files }: Directory, pattern: RegExp): [string, File] | [] {
  const matches = [...files].filter(([name, file]) => pattern.test(name) && file.bytes.length > 0);
  return matches.length > 0 ? random.pick(matches) : [];
}

/** Damages the file at a place from `start` on and before `end`. */
function spoil({ random }: Storm, name: string, file: File, start = 0, end = file.bytes.length): string {
  const position = random.between(start, end - 1);
  const kind = random.pick(['flip', 'flip', 'zero', 'cut']);
  if (kind === 'flip') {
    file.flipBit(position, random.between(0, 7));
    return `a bit flips in byte ${position} of ${name}`;
  }
  if (kind === 'cut') {
    file.cutShort(position);
    return `${name} is cut short at byte ${position}`;
  }
  const first = position - (position % SECTOR_BYTES);
  file.zero(first, first + SECTOR_BYTES * random.between(1, 8));
  return `sectors of ${name} turn to zeros from byte ${first} on`;
}

function spoilIn(storm: Storm, directory: Directory, pattern: RegExp): string | undefined {
  const [name, file] = anyFile(storm, directory, pattern);
  return name && file && spoil(storm, name, file);
}

function removeFrom(storm: Storm, directory: Directory, pattern: RegExp): string | undefined {
  const [name] = anyFile(storm, directory, pattern);
  return name && directory.files.delete(name) ? `the file ${name} vanishes` : undefined;
}

/** The loss of batches that no mark on the medium covers looks like a torn tail: a known limit. They are spared. */
const spoilJournal: Harm = (storm, { lastBatch, journal, isCommitting }) => {
  const markFile = journal.files.get(MARK_FILE);
  if (!lastBatch || isCommitting || !markFile?.bytes.equals(lastBatch.mark)) return undefined;
  // As the system does by itself within seconds.
  markFile.sync();
  const { file, start, end } = lastBatch;
  return spoil(storm, 'the journal', file, storm.random.pick([0, start]), end);
};

const harmMark: Harm = (storm, disk) => storm.random.pick([spoilIn, removeFrom])(storm, disk.journal, /^synced$/);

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

const harmCookies: Harm = (storm, { root, journal }) => {
  const { random } = storm;
  const folders = random.pick([[root], [journal], [root, journal]]);
  return folders
    .flatMap((folder) => random.pick([spoilIn, removeFrom])(storm, folder, /^cookie$/) ?? [])
    .join(', and ');
};

const wipe: Harm = (storm) => {
  storm.victim.kill(storm.lasting(`${storm.victim.host} is down for a new disk`));
  storm.victim.disk = new Disk(storm.world);
  storm.world.count('disk wiped');
  return 'the disk is wiped';
};

const removeJournalFile: Harm = (storm, disk) => removeFrom(storm, disk.journal, /^\d$/);

/** The bookie's next id counts as another disk, so there is only one such harm to a storm. */
function endLife(storm: Storm, harms: Harm[]): void {
  if (storm.isVictimSpent) return;
  storm.isVictimSpent = inflict(storm, storm.random.pick(harms), 0.7);
}

function inflict(storm: Storm, harm: Harm, killChance: number): boolean {
  const { victim, cluster, world, random } = storm;
  const { disk } = victim;
  const what = harm(storm, disk);
  if (!what) return false;
  world.trace(`FAULT on ${victim.host}, ${what}`);
  cluster.damagedDisks.add(disk);
  if (random.chance(killChance)) victim.kill(storm.lasting(`${victim.host} is killed`, 20, 2000));
  return true;
}

function lifeEnding(...harms: Harm[]): Fault {
  return (storm) => {
    endLife(storm, harms);
  };
}

const harmEntryLog: Fault = (storm) => {
  const harm = storm.random.pick([spoilIn, spoilIn, removeFrom]);
  inflict(storm, (_, disk) => harm(storm, disk.entryLogs, /\.log$/), 0.2);
};

/** The newest entries are on two bookies only. One of those loses them, and the other is slow to speak to recovery. */
const loseOneOfTwoCopies: Fault = async (storm) => {
  const { world, cluster, random, victim } = storm;
  if (storm.isVictimSpent) return;
  const owner = storm.busyBroker();
  const others = cluster.bookies.filter((bookie) => bookie !== victim);
  const laggard = random.pick(others);
  laggard.pause(storm.lasting(`${laggard.host} is frozen`, 100, 200));
  await storm.amidSends();
  await world.kernel.sleep(20);
  owner.kill(storm.lasting(`${owner.host} is killed`, 20, 500));
  laggard.kill(20);
  endLife(storm, [removeJournalFile, spoilJournal, spoilJournal, wipe]);
  victim.kill(20);
  const slow = random.pick(others.filter((bookie) => bookie !== laggard));
  slow.pause(storm.lasting(`${slow.host} is frozen`, 1000, 5000));
};

export const DAMAGE_FAULTS = [
  lifeEnding(spoilJournal, spoilJournal, spoilJournal, removeJournalFile),
  lifeEnding(harmIndexRow, harmIndexRow, harmWholeIndex),
  lifeEnding(harmCookies, harmMark, wipe, wipe),
  harmEntryLog,
  loseOneOfTwoCopies,
  loseOneOfTwoCopies,
];
