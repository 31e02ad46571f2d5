// Runs test/compat with pytest. Arguments go to pytest.
import { spawnSync } from 'node:child_process';
import { pathWithEtcd } from '../test/support/etcd-sources.js';
import { pythonWithClient } from '../test/support/python.js';

const { status } = spawnSync(pythonWithClient(), ['-m', 'pytest', ...process.argv.slice(2)], {
  cwd: 'test/compat',
  stdio: 'inherit',
  env: { ...process.env, PATH: await pathWithEtcd() },
});
process.exitCode = status ?? 1;
