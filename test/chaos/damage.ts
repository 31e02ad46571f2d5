import { closeSync, openSync, readdirSync, readSync, rmSync, statSync, writeSync } from 'node:fs';
import path from 'node:path';
import type { Dice } from './dice.js';

export interface Damage {
  readonly part: 'journal' | 'entry-logs' | 'index' | 'cookie';
  readonly how: 'flipped bits' | 'a removed file';
}

export const DAMAGES = (['journal', 'entry-logs', 'index', 'cookie'] as const).flatMap((part) =>
  (['flipped bits', 'a removed file'] as const).map((how): Damage => ({ part, how })),
);

const FLIPS_MAX = 8;

function sizeOf(file: string): number {
  const stats = statSync(file, { throwIfNoEntry: false });
  return stats?.isFile() ? stats.size : 0;
}

/** Leaves out LevelDB's diary, which nothing reads. */
function filesOf(dataDir: string, part: Damage['part']): string[] {
  return readdirSync(dataDir, { recursive: true, encoding: 'utf8' })
    .filter((name) => name.split(path.sep)[0] === part && !path.basename(name).startsWith('LOG'))
    .map((name) => path.join(dataDir, name))
    .filter((file) => sizeOf(file) > 0)
    .sort();
}

function flipBits(file: string, dice: Dice): number[] {
  const sizeBytes = sizeOf(file);
  const descriptor = openSync(file, 'r+');
  const byte = Buffer.alloc(1);
  const places = new Set<number>();
  // Every order of magnitude is as likely, since most of a journal's file is not in use.
  for (let flips = dice.between(1, FLIPS_MAX + 1); flips > 0; flips--) {
    places.add(dice.between(0, Math.ceil(sizeBytes / 8 ** dice.between(0, 4))));
  }
  try {
    for (const place of places) {
      readSync(descriptor, byte, 0, 1, place);
      writeSync(descriptor, Buffer.of(byte.readUInt8() ^ (1 << dice.between(0, 8))), 0, 1, place);
    }
  } finally {
    closeSync(descriptor);
  }
  return [...places];
}

/** Says what it did. Throws if the part has no file now, or a running bookie has just removed the chosen one. */
export function inflict(dataDir: string, { part, how }: Damage, dice: Dice): string {
  const file = dice.pick(filesOf(dataDir, part));
  const name = path.relative(dataDir, file);
  if (how === 'flipped bits') return `flipped a bit of ${name} at bytes ${flipBits(file, dice).join(', ')}`;
  rmSync(file);
  return `removed ${name}`;
}

export function hasFiles(dataDir: string, { part }: Damage): boolean {
  return filesOf(dataDir, part).length > 0;
}
