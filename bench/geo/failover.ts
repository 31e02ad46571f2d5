// Runs failover.py with the official Python client. Arguments go to it.
import { spawnSync } from 'node:child_process';
import { pathWithEtcd } from '../../test/support/etcd-sources.js';
import { pythonWithClient } from '../../test/support/python.js';

const { status } = spawnSync(pythonWithClient(), ['-u', 'bench/geo/failover.py', ...process.argv.slice(2)], {
  stdio: 'inherit',
  env: { ...process.env, PATH: await pathWithEtcd(), PYTHONPATH: 'test/compat' },
});
process.exitCode = status ?? 1;
