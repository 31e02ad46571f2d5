// Runs test/compat with pytest, in a virtual environment that is made on first use. Arguments go to pytest.
import { execFileSync, spawnSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { cacheFolder } from '../test/support/cache.js';
import { pathWithEtcd } from '../test/support/etcd-sources.js';

const REQUIREMENTS = 'test/compat/requirements.txt';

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

const { status } = spawnSync(python, ['-m', 'pytest', ...process.argv.slice(2)], {
  cwd: 'test/compat',
  stdio: 'inherit',
  env: { ...process.env, PATH: await pathWithEtcd() },
});
process.exitCode = status ?? 1;
