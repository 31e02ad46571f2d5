import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import path from 'node:path';
import { PortClaim } from '../../cli/local/ports.js';
import { startChild, type Child } from '../support/child.js';
import { startEtcd, type TestEtcd } from '../support/etcd.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';
import { runGeminga, startGeminga } from '../support/geminga.js';
import { startS3 } from '../support/s3.js';
import { assertRefused } from './refusal.js';

function readyLine(log: () => string) {
  return eventually(() => {
    const line = /^.*"msg":"ready".*$/m.exec(log())?.[0] ?? assert.fail(`not ready: ${log()}`);
    return JSON.parse(line) as { region: string; role: string; address: string };
  });
}

function outputOf(child: Child) {
  return () => child.stdout + child.stderr;
}

describe('the geminga command', () => {
  it('lists the commands that are built, and no others', async () => {
    const { stdout } = await runGeminga(['--help']);
    const commands = [...stdout.slice(stdout.indexOf('Commands:')).matchAll(/^ {2}(\w+)/gm)].map(([, name]) => name);
    const services = ['broker', 'bookie', 'replicator', 'offloader', 'worker'];
    assert.deepEqual(commands, [
      'standalone',
      'local',
      'produce',
      'consume',
      'replay',
      'functions',
      'sources',
      'sinks',
      'admin',
      'doctor',
      'trace',
      'config',
      ...services,
      'node',
      'metadata',
      'certs',
      'restore',
      'geo',
      'offload',
      'tokens',
      'help',
    ]);
  });

  const mistakes: [string, RegExp][] = [
    ['admin sinks list --url x', /is not supported in this version: use "geminga sinks"/],
    ['brokr', /unknown command 'brokr'.*Did you mean broker/],
    ['broker --prot 1', /unknown option '--prot'.*Did you mean --port/],
    ['broker --port many', /bad value "many" for --port: must be a number/],
    ['bookie --region east', /--data-dir is required/],
    ['replicator --peers west', /for --peers: must look like west=host:6670/],
    ['worker --region east --broker-ca ca.pem --service-url pulsar://a:1', /needs a pulsar\+ssl/],
    ['offloader --config missing.yaml', /cannot read missing\.yaml: .*no such file/],
  ];
  for (const [words, cause] of mistakes) {
    it(`refuses "${words}" in one line`, async () => {
      assertRefused(await runGeminga(words.split(' ')), cause);
    });
  }

  it('names the variable that has a bad value', async () => {
    const outcome = await runGeminga(['broker'], { env: { GEMINGA_ADMIN_PORT: '-1' } });
    assertRefused(outcome, /bad value "-1" for GEMINGA_ADMIN_PORT: must be at least 0/);
  });
});

describe('a service in its own process', () => {
  let etcd: TestEtcd;
  before(async () => (etcd = await startEtcd()));
  after(() => etcd.stop());

  const ownFlags = {
    bookie: () => ['--data-dir', temporaryFolder()],
    broker: () => ['--admin-port', '0', '--grpc-port', '0'],
    replicator: () => [],
    offloader: () => ['--bucket-dir', temporaryFolder()],
    worker: () => [],
  };
  const argumentsOf = (role: keyof typeof ownFlags, port = 0, endpoint = etcd.endpoint) => [
    ...[role, '--region', 'east', '--etcd', endpoint, '--port', String(port)],
    ...ownFlags[role](),
  ];

  for (const role of ['bookie', 'broker', 'replicator', 'offloader', 'worker'] as const) {
    it(`${role}: logs that it is ready, and stops cleanly on a signal`, async () => {
      const child = startGeminga(argumentsOf(role));
      assert.equal((await readyLine(outputOf(child))).role, role);
      assert.equal(await child.stop(role === 'bookie' ? 'SIGINT' : 'SIGTERM'), 0);
      assert.match(child.stdout, /"msg":"stopped"/);
      assert.equal(child.stderr, '');
    });

    it(`${role}: says in one line that its port is taken`, async () => {
      const holder = createServer().listen(0, '127.0.0.1');
      await once(holder, 'listening');
      const { port } = holder.address() as AddressInfo;
      const outcome = await runGeminga(argumentsOf(role, port));
      holder.close();
      assertRefused(outcome, new RegExp(`127.0.0.1:${port}: the port is already in use`));
    });
  }

  it('says in one line that etcd is unreachable', async () => {
    const ports = new PortClaim();
    const endpoint = `http://127.0.0.1:${await ports.take()}`;
    const outcome = await runGeminga(argumentsOf('broker', 0, endpoint));
    ports.release();
    assertRefused(outcome, new RegExp(`cannot reach etcd at ${endpoint}: connection refused`));
    assert.equal(outcome.stdout, '');
  });

  it('says in one line that the bucket does not exist', async () => {
    const s3 = await startS3();
    const flags = ['--region=east', `--etcd=${etcd.endpoint}`, '--port=0', `--s3-endpoint=${s3.endpoint}`];
    const outcome = await runGeminga(['offloader', ...flags, '--bucket=misspelt'], { env: s3.env });
    await s3.stop();
    assertRefused(outcome, /misspelt/);
  });

  it('takes the keys to its bucket from a file, with a part of the SDK that is loaded on demand', async () => {
    const s3 = await startS3();
    const file = path.join(temporaryFolder(), 'credentials');
    const { AWS_ACCESS_KEY_ID: key, AWS_SECRET_ACCESS_KEY: secret, ...env } = s3.env;
    writeFileSync(file, `[default]\naws_access_key_id = ${key}\naws_secret_access_key = ${secret}\n`);
    const flags = ['--region=east', `--etcd=${etcd.endpoint}`, '--port=0', `--s3-endpoint=${s3.endpoint}`];
    const child = startGeminga(['offloader', ...flags, `--bucket=${s3.bucket}`], {
      env: { ...env, AWS_SHARED_CREDENTIALS_FILE: file },
    });
    await readyLine(outputOf(child)).finally(() => child.stop().then(() => s3.stop()));
    assert.equal(child.stderr, '');
  });

  it('refuses to listen beyond loopback unless told that it is insecure', async () => {
    assertRefused(await runGeminga([...argumentsOf('bookie'), '--host', '0.0.0.0']), /pass --insecure/);
  });

  it('takes a flag over a variable, and a variable over the file', async () => {
    const folder = temporaryFolder();
    const [config, log] = [path.join(folder, 'node.yaml'), path.join(folder, 'logs/node.log')];
    const lines = [`etcd: [${etcd.endpoint}]`, 'port: 0', `log-file: ${log}`, 'region: file', 'advertisedHost: file'];
    writeFileSync(config, lines.join('\n'));
    const env = { GEMINGA_CONFIG: config, GEMINGA_REGION: 'variable', GEMINGA_ADVERTISED_HOST: 'localhost' };
    const child = startGeminga(['replicator', '--region', 'flag'], { env: { ...env, GEMINGA_PORT: '' } });
    const { region, address } = await readyLine(() => readFileSync(log, 'utf8'));
    await child.stop();
    assert.equal(region, 'flag');
    assert.match(address, /^localhost:(?!6670$)/);
  });
});

describe("a process's lifetime", () => {
  const lifetime = new URL('../../dist/cli/service/lifetime.js', import.meta.url).href;
  const logger = new URL('../../dist/cli/service/logger.js', import.meta.url).href;

  function run(body: string) {
    const script = `
      import { runUntilSignalled } from '${lifetime}';
      import { createLogger } from '${logger}';
      await runUntilSignalled(createLogger('info'), async (crash) => { setInterval(() => {}, 1000); ${body} });`;
    return startChild(process.execPath, ['--input-type=module', '--eval', script]);
  }

  const failures = {
    'a crash that a service reports': 'setImmediate(() => crash(new Error("disk gone")))',
    'an uncaught error': 'setImmediate(() => { throw new Error("disk gone") })',
    'an unhandled rejection': 'Promise.reject(new Error("disk gone"))',
  };
  for (const [name, body] of Object.entries(failures)) {
    it(`ends on ${name}, with its stack in the log`, async () => {
      const child = run(`${body}; return { stop: async () => {} }`);
      assertRefused({ status: await child.ended, stdout: child.stdout, stderr: child.stderr }, /disk gone/);
      assert.match(child.stdout, /"level":"fatal".*"stack":"Error: disk gone/);
    });
  }

  it('ends even if stopping hangs', async () => {
    const child = run('setImmediate(() => process.kill(process.pid)); return { stop: () => new Promise(() => {}) }');
    assertRefused({ status: await child.ended, stdout: child.stdout, stderr: child.stderr }, /gave up stopping/);
  });
});
