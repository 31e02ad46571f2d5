import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { packageFolder } from '../../../proto/load.js';
import { applyPatch, constant } from '../../simulator/loader/patches.js';

/** Sizes and pauses that have no setting are scaled down, so that a minute's run reaches them. */
const SCALING = [
  constant('lib/archive/manifest.js', 'PAGE_ENTRIES', 4),
  constant('services/offloader/shares.js', 'PATIENCE_MS', 1000),
  constant('services/offloader/sweeper.js', 'INTERVAL_SHARE', 1 / 10),
  constant('services/offloader/work-queue.js', 'BACKOFF_MS_MAX', 2000),
];

/** Makes a patched copy of the built command, and returns the path of its program. */
export function scaledBuild(folder: string): string {
  for (const name of ['dist', 'package.json']) {
    cpSync(path.join(packageFolder, name), path.join(folder, name), { recursive: true });
  }
  for (const name of ['node_modules', 'proto']) symlinkSync(path.join(packageFolder, name), path.join(folder, name));
  for (const patch of SCALING) {
    const file = path.join(folder, 'dist', patch.file);
    writeFileSync(file, applyPatch(readFileSync(file, 'utf8'), patch));
  }
  const main = path.join(folder, 'dist/cli/main.js');
  // The bundles have none of the patches.
  writeFileSync(main, "import './entries/all.js';");
  return main;
}
