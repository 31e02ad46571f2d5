import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { credentials } from '@grpc/grpc-js';
import { channelOptions, headers, unary } from '../../lib/runtime/grpc.js';
import { readTlsFiles } from '../../lib/runtime/tls-files.js';
import { PEER_HEADER, REGION_HEADER, Replicator } from '../../proto/replication.js';
import { certify } from '../client/certificates.js';
import { eventually } from '../support/eventually.js';
import { temporaryFolder } from '../support/folders.js';
import { Pair } from './link-sides.js';

describe('a link with mutual TLS', () => {
  let folder = '';
  let saved = 0;
  const file = (name: string) => path.join(folder, name);
  const read = (name: string) => readFileSync(file(name), 'utf8');
  const openssl = (line: string) => execFileSync('openssl', line.split(' '), { cwd: folder, stdio: 'pipe' });
  const save = (content: string | Buffer) => {
    writeFileSync(file(`saved-${++saved}`), content);
    return file(`saved-${saved}`);
  };
  const tlsOf = (name: string, authority = 'ca') => ({
    tlsCert: file(`${name}.pem`),
    tlsKey: file(`${name}.key`),
    tlsCa: file(`${authority}.pem`),
  });
  /** For the key of east. */
  const issue = (name: string, issuer: string, days: number, extensions: string) => {
    writeFileSync(file('extensions'), extensions);
    openssl(`req -new -key east.key -subj /CN=east -out ${name}.csr`);
    const signer = `-CA ${issuer}.pem -CAkey ${issuer}.key`;
    openssl(`x509 -req -in ${name}.csr ${signer} -days ${days} -extfile extensions -out ${name}.pem`);
  };

  before(() => {
    folder = temporaryFolder();
    for (const name of ['ca', 'other-ca']) certify(folder, name);
    for (const name of ['east', 'west', 'north']) certify(folder, name, 'ca');
    certify(folder, 'stranger', 'other-ca', 'DNS:east,DNS:west');
    certify(folder, 'wild', 'ca', 'DNS:*.eu.example');
    const key = '-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout middle.key';
    openssl(`req -x509 ${key} -subj /CN=middle -CA ca.pem -CAkey ca.key -out middle.pem`);
    issue('chained', 'middle', 1, 'subjectAltName=IP:127.0.0.1');
    issue('server-only', 'ca', 1, 'extendedKeyUsage=serverAuth');
    issue('expired', 'ca', 0, 'basicConstraints=CA:FALSE');
    openssl('pkey -in east.key -aes128 -passout pass:secret -out locked.key');
  });

  describe('its files', () => {
    const forms: Record<string, (text: string) => string | Buffer> = {
      'CRLF and a BOM': (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`,
      'UTF-16': (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
      'indentation, a preamble and no last newline': (text) =>
        `Bag Attributes\n  ${text.trim().replaceAll('\n', '\n  ')}`,
    };
    for (const [name, form] of Object.entries(forms)) {
      it(`are read with ${name}`, async () => {
        const [tlsCert, tlsKey, tlsCa] = ['east.pem', 'east.key', 'ca.pem'].map((one) => save(form(read(one))));
        assert.deepEqual(
          await readTlsFiles({ tlsCert, tlsKey, tlsCa }, 'east'),
          await readTlsFiles(tlsOf('east'), 'east'),
        );
      });
    }

    const faults: [string, () => object, RegExp][] = [
      ['one is not set', () => ({ tlsCa: undefined }), /--tls-ca is missing/],
      ['one does not exist', () => ({ tlsKey: file('nothing') }), /cannot read --tls-key .*ENOENT/],
      ['the key is another', () => ({ tlsKey: file('west.key') }), /west.key is not the key of any certificate/],
      ['the key has a passphrase', () => ({ tlsKey: file('locked.key') }), /locked.key is encrypted/],
      ['two are swapped', () => ({ tlsCert: file('east.key') }), /east.key holds no certificate/],
      ['one is DER', () => ({ tlsCa: save(new X509Certificate(read('ca.pem')).raw) }), /in PEM format/],
      ['a chain is cut short', () => ({ tlsCert: save(read('east.pem') + read('ca.pem').slice(0, 99)) }), /cut short/],
      ['a line is lost', () => ({ tlsCa: save(read('ca.pem').replace(/\n.*/, '')) }), /certificate 1 in .* damaged/],
      ['the certificate has expired', () => ({ tlsCert: file('expired.pem') }), /expired.pem expired on/],
      ['it is for servers only', () => ({ tlsCert: file('server-only.pem') }), /both serverAuth and clientAuth/],
      ["it is another region's", () => tlsOf('west'), /must have east as its common name .* but has CN=west/],
    ];
    for (const [name, fault, cause] of faults) {
      it(`are refused with the cause if ${name}`, async () => {
        await eventually(() => assert.rejects(readTlsFiles({ ...tlsOf('east'), ...fault() }, 'east'), cause), 3000);
      });
    }

    it('name no region by a wildcard', async () => {
      await assert.rejects(readTlsFiles(tlsOf('wild'), 'east.eu.example'), /must have east.eu.example/);
    });
  });

  describe('between replicators', () => {
    let pair: Pair;
    before(async () => (pair = await Pair.start()));
    afterEach(() => pair.reset());
    after(() => pair.stop());

    const westLogs = (cause: RegExp) =>
      eventually(() => {
        assert.match(pair.west.region.logged.join('\n'), cause);
      });

    it('carries messages, with a chain in any order and the key in the same file', async () => {
      const all = save(read('middle.pem') + read('east.key') + read('chained.pem'));
      await pair.link({ tlsCert: all, tlsKey: all, tlsCa: save(read('other-ca.pem') + read('ca.pem')) }, tlsOf('west'));
      await pair.carry(['one', 'two']);
    });

    it('may listen beyond loopback, which a plain one may not', async () => {
      const open = { host: '0.0.0.0', advertisedHost: '127.0.0.1' };
      await assert.rejects(pair.receiver(open), /refusing to listen on 0.0.0.0/);
      await pair.link(tlsOf('east'), { ...tlsOf('west'), ...open });
      await pair.carry(['one']);
    });

    it('takes a call only in the name of the region that the certificate has', async () => {
      const { address } = await pair.receiver(tlsOf('west'));
      const callAsEast = async (holder?: string) => {
        const [ca, key, cert] = ['ca.pem', ...(holder ? [`${holder}.key`, `${holder}.pem`] : [])].map((name) =>
          readFileSync(file(name)),
        );
        const options = { ...channelOptions, 'grpc.ssl_target_name_override': 'west' };
        const client = new Replicator(address, credentials.createSsl(ca, key, cert), options);
        const metadata = headers({ [REGION_HEADER]: 'east', [PEER_HEADER]: 'west' });
        await unary((done) => client.shareSettings({}, metadata, done)).finally(client.close.bind(client));
      };
      await callAsEast('east');
      await assert.rejects(callAsEast('north'), /PERMISSION_DENIED.*not that of east, but has CN=north/);
      await assert.rejects(callAsEast(), /UNAVAILABLE/);
      await assert.rejects(callAsEast('stranger'), /UNAVAILABLE/);
    });

    it("sends nothing to a server with another region's certificate", async () => {
      const { address } = await pair.receiver(tlsOf('west'));
      await pair.replicator(pair.east, { ...tlsOf('east'), peers: [`north=${address}`] });
      await pair.failsWith(/TLS failed: its certificate is not that of north, but has CN=west/);
    });

    it('sends nothing to a server of an unknown authority', async () => {
      await pair.link(tlsOf('east'), tlsOf('stranger'));
      await pair.failsWith(/TLS failed: .*(unable to verify|self.signed)/);
    });

    it('says so when the peer does not use TLS', async () => {
      await pair.link(tlsOf('east'));
      await pair.failsWith(/TLS failed: it does not use TLS/);
    });

    it('says so on both sides when the caller does not use TLS', async () => {
      await pair.link({}, tlsOf('west'));
      await pair.failsWith(/if west wants TLS/);
      await westLogs(/refused a caller: /);
    });

    it('says on both sides that a caller is not trusted, and connects once its files are replaced', async () => {
      const tls = { ...tlsOf('east'), tlsCert: save(read('stranger.pem')), tlsKey: save(read('stranger.key')) };
      await pair.link(tls, tlsOf('west'));
      await pair.failsWith(/if west does not trust this replicator's certificate/);
      await westLogs(/refused a caller at 127.0.0.1: its certificate \(CN=stranger.*\): [A-Z_]+/);
      copyFileSync(file('east.pem'), tls.tlsCert);
      copyFileSync(file('east.key'), tls.tlsKey);
      await pair.carry(['one']);
    });
  });
});
