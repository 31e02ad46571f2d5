import { execFileSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { cacheFolder } from './cache.js';

/** A Python that has the packages of a list in test/compat, in a virtual environment that is made on first use. */
export function pythonWith(listName: string): string {
  const requirements = fileURLToPath(new URL(`../compat/${listName}`, import.meta.url));
  const venv = path.join(cacheFolder, `venv-${hash('sha256', readFileSync(requirements)).slice(0, 12)}`);
  const python = path.join(venv, 'bin/python');
  const installedMark = path.join(venv, 'installed');
  if (!existsSync(installedMark) || !existsSync(python)) {
    console.log(`Installing ${requirements} into ${venv}`);
    execFileSync('python3', ['-m', 'venv', '--clear', venv], { stdio: 'inherit' });
    const install = ['install', '--quiet', '--disable-pip-version-check', '--requirement', requirements];
    execFileSync(python, ['-m', 'pip', ...install], { stdio: 'inherit' });
    writeFileSync(installedMark, '');
  }
  return python;
}

export function pythonWithClient(): string {
  return pythonWith('requirements.txt');
}
