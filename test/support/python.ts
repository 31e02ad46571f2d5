import { execFileSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { cacheFolder } from './cache.js';

const REQUIREMENTS = fileURLToPath(new URL('../compat/requirements.txt', import.meta.url));

/** A Python that has the official client, in a virtual environment that is made on first use. */
export function pythonWithClient(): string {
  const venv = path.join(cacheFolder, `venv-${hash('sha256', readFileSync(REQUIREMENTS)).slice(0, 12)}`);
  const python = path.join(venv, 'bin/python');
  const installedMark = path.join(venv, 'installed');
  if (!existsSync(installedMark) || !existsSync(python)) {
    console.log(`Installing ${REQUIREMENTS} into ${venv}`);
    execFileSync('python3', ['-m', 'venv', '--clear', venv], { stdio: 'inherit' });
    const install = ['install', '--quiet', '--disable-pip-version-check', '--requirement', REQUIREMENTS];
    execFileSync(python, ['-m', 'pip', ...install], { stdio: 'inherit' });
    writeFileSync(installedMark, '');
  }
  return python;
}
