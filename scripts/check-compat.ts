// Lints the Python, Go and Java in the repository. Every check runs, even after one fails.
import { spawnSync } from 'node:child_process';
import { pythonWith } from '../test/support/python.js';

function check(cwd: string, command: string, ...args: string[]): void {
  const { status, stdout, error } = spawnSync(command, args, {
    cwd,
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 'inherit'],
    env: { ...process.env, CGO_ENABLED: '0' },
  });
  // gofmt shows a difference by its output alone.
  if (status === 0 && (command !== 'gofmt' || stdout === '')) return;
  console.error(`${command} ${args.join(' ')} failed in ${cwd}:\n${error?.message ?? stdout}`);
  process.exitCode = 1;
}

const ruff = ['-m', 'ruff', 'check', '--quiet', '--no-cache', '--config', 'test/compat/ruff.toml'];
check('.', pythonWith('requirements-lint.txt'), ...ruff, '.', 'bench/pulsar');
check('test/compat/go', 'gofmt', '-d', '.');
check('test/compat/go', 'go', 'vet', './...');
check('test/compat/java', 'mvn', '--batch-mode', 'test-compile');
