// Runs `npm ci` unless node_modules already holds what package-lock.json lists. It must need no package itself.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

/** @typedef {Record<string, { version?: string, optional?: boolean } | undefined>} Packages */

/** @param {string} lockFile */
function packagesIn(lockFile) {
  /** @type {unknown} */
  const lock = existsSync(lockFile) ? JSON.parse(readFileSync(lockFile, 'utf8')) : { packages: {} };
  return /** @type {{ packages: Packages }} */ (lock).packages;
}

const installed = packagesIn('node_modules/.package-lock.json');
const isCurrent = Object.entries(packagesIn('package-lock.json')).every(([folder, wanted]) => {
  const found = installed[folder];
  return folder === '' || (found ? found.version === wanted?.version : wanted?.optional);
});

if (!isCurrent) {
  const { status } = spawnSync('npm ci --include=dev --no-audit --no-fund', { shell: true, stdio: 'inherit' });
  process.exitCode = status ?? 1;
}
