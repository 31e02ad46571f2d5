import assert from 'node:assert/strict';
import { readdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { tlsFlags } from '../../cli/certs/region-files.js';
import { readOwnSettings } from '../../cli/config/own-process.js';
import { checkStart } from '../../cli/config/start-checks.js';
import { certificatesOf, prepareSecurity, securityOf } from '../../cli/local/security.js';
import { readYaml } from '../../cli/settings/yaml-file.js';
import { valuesOf } from '../../lib/config/resolve.js';
import type { Role } from '../../lib/metadata/region.js';
import { assertRefused } from '../cli/refusal.js';
import { temporaryFolder } from '../support/folders.js';
import { runGeminga } from '../support/geminga.js';

const mutual = (flag: string) => `${flag}-cert: a, ${flag}-key: b, ${flag}-ca: c`;
const OPEN = 'host: 0.0.0.0, advertised-host: node-1';

describe('the checks that a start begins with', () => {
  function check(role: Role, keys: string) {
    const { content } = readYaml('node.yaml', Buffer.from(`{region: east, ${keys}}`));
    return checkStart(role, valuesOf(readOwnSettings(role, () => undefined, 'node.yaml', content)));
  }

  const mistakes: [Role, string, RegExp][] = [
    ['broker', 'copies: 1', /ack-copies \(2\) cannot be more than copies/],
    ['broker', 'cache-megabytes: 134217728', /must be at most 65536/],
    ['broker', `${OPEN}, ${mutual('internal-tls')}`, /0.0.0.0 without authentication/],
    ['broker', `${OPEN}, auth-public-key: k`, /0.0.0.0 without mutual TLS: set --internal-tls-cert/],
    ['broker', 'bind-addresses: "out:pulsar://0.0.0.0:7000"', /0.0.0.0 without authentication/],
    ['broker', 'bind-addresses: "out:https://127.0.0.1:7000"', /https port of listener out needs --tls-cert/],
    ['broker', 'listener-server-names: "out:example.com"', /names out, which is not a listener/],
    ['broker', 'admin-port: 6660', /port 6660 is given twice/],
    ['broker', 'tls-cert: a', /--tls-key is missing/],
    ['broker', 'tls-ca: a', /--tls-ca needs --tls-cert/],
    ['broker', 'auth-audience: a', /--auth-audience needs/],
    ['broker', 'auth-secret-key: "data:;base64,AAAA"', /takes a file, not the key itself/],
    ['bookie', `data-dir: d, ${OPEN}`, /without mutual TLS/],
    ['bookie', 'data-dir: d, host: 0.0.0.0, insecure: true', /others cannot dial 0.0.0.0/],
    ['bookie', 'data-dir: d, internal-tls-cert: a, internal-tls-key: b', /--internal-tls-ca is missing/],
    ['bookie', 'data-dir: d, etcd-tls-ca: c', /does not start with https/],
    ['bookie', 'data-dir: d, etcd: "https://a:1", etcd-tls-key: b', /--etcd-tls-cert is missing/],
    ['replicator', `${OPEN}, ${mutual('internal-tls')}`, /without mutual TLS: set --tls-cert/],
    ['replicator', 'peers: "east=a:1"', /peer east is this region/],
    ['offloader', 'bucket: b, bucket-dir: d', /exactly one of --bucket and --bucket-dir/],
    ['offloader', 'bucket: b, s3-kms-key-id: k', /needs --s3-encryption/],
    ['offloader', 'bucket: b, prefetch-megabytes: 1T', /must be at most 65536/],
  ];
  for (const [role, keys, message] of mistakes) {
    it(`refuse a ${role} with ${keys}`, () => {
      assert.throws(() => check(role, keys), { message });
    });
  }

  it('name a non-breaking space that spoils the file', () => {
    const bytes = Buffer.from('# East\nregion:\u00a0east\nport: 6650\n');
    assert.throws(() => readYaml('node.yaml', bytes), { message: /node\.yaml: line 2 has a non-breaking space/ });
  });

  it('pass a node that guards its ports, and name the files to read', () => {
    const guarded = `${OPEN}, ${mutual('internal-tls')}, ${mutual('tls')}`;
    const { tls, tokenKeys } = check('broker', `${guarded}, auth-public-key: k, port: 6651`);
    assert.deepEqual(
      tls.map(({ flag }) => flag),
      ['internal-tls', 'tls'],
    );
    assert.deepEqual(tokenKeys, [{ kind: 'public', place: 'k' }]);
    assert.equal(check('replicator', guarded).tls.length, 2);
  });
});

describe('geminga config check', () => {
  function folderWith(settings: object) {
    const cwd = temporaryFolder();
    writeFileSync(path.join(cwd, 'node.yaml'), JSON.stringify(settings));
    return cwd;
  }
  const check = (cwd: string, words: string, env = {}) =>
    runGeminga(['config', 'check', ...words.split(' ')], { cwd, env });

  it('takes flags and variables as a start does, and writes nothing', async () => {
    const cwd = folderWith({ 'log-file': 'logs/node.log' });
    const env = { GEMINGA_REGION: 'east', GEMINGA_CONFIG: 'node.yaml' };
    const outcome = await check(cwd, 'bookie --data-dir data', env);
    assert.deepEqual(outcome, { status: 0, stdout: "The bookie's settings are valid.\n", stderr: '' });
    assert.deepEqual(readdirSync(cwd), ['node.yaml']);
  });

  it('refuses in the words of the start, which does not wait for etcd first', async () => {
    const cwd = folderWith({ region: 'east', etcd: 'http://127.0.0.1:1', 'etcd-wait-seconds': 3600 });
    const checked = await check(cwd, 'offloader node.yaml');
    assertRefused(checked, /exactly one of --bucket/);
    assert.deepEqual(await runGeminga(['offloader', '--config', 'node.yaml'], { cwd }), checked);
  });

  it('reads certificates and keys, unless they are on another machine', async () => {
    const dir = temporaryFolder();
    await prepareSecurity(dir, ['east']);
    const { service, broker } = certificatesOf(dir, 'east');
    const tls = { ...tlsFlags('internal-tls', service), ...tlsFlags('tls', broker) };
    const cwd = folderWith({ region: 'east', ...tls, 'auth-secret-key': securityOf(dir).secretKey });
    assert.equal((await check(cwd, 'broker node.yaml')).status, 0);
    assertRefused(await check(cwd, 'broker node.yaml --region west'), /must have the DNS name west\.services/);
    assertRefused(await check(cwd, 'broker node.yaml --auth-public-key gone'), /cannot read --auth-public-key gone/);
    const unread = await check(cwd, 'broker node.yaml --no-files --auth-public-key gone --tls-key gone');
    assert.match(unread.stdout, /are valid\. Its certificates and keys were not read/);
  });

  it("warns of a mistyped variable, but not of another service's or of Kubernetes'", async () => {
    const { status, stderr } = await check(folderWith({ region: 'east' }), 'broker node.yaml', {
      GEMINGA_LOG_LEVLE: 'debug',
      GEMINGA_DATA_DIR: '/data',
      GEMINGA_TOKEN: 'secret',
      GEMINGA_PORT: 'tcp://127.0.0.1:6650',
      GEMINGA_PORT_6650_TCP_ADDR: '127.0.0.1',
      GEMINGA_BROKER_SERVICE_HOST: '127.0.0.1',
    });
    const warning = 'GEMINGA_LOG_LEVLE is not a setting, and is ignored: did you mean GEMINGA_LOG_LEVEL?';
    assert.deepEqual([status, stderr], [0, `warning: ${warning}\n`]);
  });

  it("checks standalone's file against what standalone sets itself", async () => {
    const cwd = folderWith({ broker: { 'cache-megabytes': '1G' } });
    assert.equal((await check(cwd, 'standalone node.yaml')).status, 0);
    assert.deepEqual(readdirSync(cwd), ['node.yaml']);
    assertRefused(
      await check(folderWith({ broker: { 'ack-copies': 2 } }), 'standalone node.yaml'),
      /than copies \(1\)/,
    );
    assertRefused(await check(folderWith({ brokers: {} }), 'standalone node.yaml'), /did you mean broker\?/);
  });
});
