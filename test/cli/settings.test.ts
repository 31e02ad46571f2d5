import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { z } from 'zod';
import { settingsIn } from '../../cli/settings/config-file.js';
import { readYaml } from '../../cli/settings/yaml-file.js';
import { readSettings } from '../../cli/settings/flags.js';
import { processSchema } from '../../cli/settings/schemas.js';
import { Setting } from '../../cli/settings/setting.js';
import { replicatorConfigSchema } from '../../services/replicator/config.js';
import { temporaryFolder } from '../support/folders.js';

const schema = z.strictObject({ ...processSchema.shape, ...replicatorConfigSchema.shape });

describe('a settings file', () => {
  const file = path.join(temporaryFolder(), 'node.yaml');

  function read(content: string | Buffer) {
    writeFileSync(file, content);
    const regionIfUnset = ({ key }: Setting) => (key === 'region' ? { text: 'east', source: 'test' } : undefined);
    return readSettings(schema, settingsIn(readYaml(file).content, file, Setting.allOf(schema)).plain, regionIfUnset);
  }

  const plain = 'log-level: debug\nport: 7000\ninsecure: true\npeers:\n  - west=a:1\n  - north=b:2\n';
  const spellings = {
    'as it is': plain,
    'with a byte order mark': `\uFEFF${plain}`,
    'with CRLF': plain.replaceAll('\n', '\r\n'),
    'with CR after a comment': `# A node\n${plain}`.replaceAll('\n', '\r'),
    'with camelCase keys': plain.replace('log-level', 'logLevel'),
    'with snake_case keys': plain.replace('log-level', 'log_level'),
    'with comments and a document marker': `# A node\n---\n${plain}`,
    'with quotes and a list on one line': 'log-level: "debug"\nport: "7000"\ninsecure: yes\npeers: west=a:1, north=b:2',
    'as JSON': '{"logLevel": "debug", "port": 7000, "insecure": true, "peers": ["west=a:1", "north=b:2"]}',
  };
  for (const [name, content] of Object.entries(spellings)) {
    it(`is read ${name}`, () => {
      const { logLevel, port, insecure, peers } = read(content);
      assert.deepEqual([logLevel, port, insecure, peers], ['debug', 7000, true, ['west=a:1', 'north=b:2']]);
    });
  }

  it('leaves the defaults when it is empty, or a key has no value', () => {
    for (const content of ['', '# Nothing yet\n', '---\n', 'port:\n', 'port: null\n']) {
      assert.equal(read(content).port, 6670);
    }
  });

  it('keeps text that looks like a number or a boolean as it was typed', () => {
    const { region, zone } = read('region: no\nzone: 01.10\n');
    assert.deepEqual([region, zone], ['no', '01.10']);
  });

  const mistakes: [string, string | Buffer, RegExp][] = [
    ['an unknown key', 'prot: 1', /^unknown setting "prot" in .*node\.yaml: did you mean port\?$/],
    ['a key in capitals', 'LOG_LEVEL: info', /did you mean log-level\?$/],
    ['a part of a key', 'peer-mega: 1', /did you mean peer-megabytes-per-second\?$/],
    ['a key that is near none', 'banana: 1', /: --help lists the settings$/],
    ['an unknown key under override', 'override:\n  loglevl: info', /override section of .*did you mean log-level\?$/],
    ['a misspelt override', 'overide:\n  log-level: info', /did you mean override\?$/],
    ['a word for a number', 'port: many', /^bad value "many" for port in .*node\.yaml: must be a number$/],
    ['a blank for a number', 'port: " "', /must be a number$/],
    ['a fraction for a port', 'port: 1.5', /must be a whole number$/],
    ['a number out of range', 'port: 70000', /must be at most 65535$/],
    ['a list for one value', 'port: [1]', /must be one value/],
    ['a section for a value', 'etcd:\n  url: a:1', /^bad value for etcd in .*node\.yaml/],
    ['a word for a switch', 'insecure: maybe', /must be true or false$/],
    ['an unknown choice', 'logLevel: loud', /for logLevel in .*: must be one of trace, debug/],
    ['a key in two spellings', 'logLevel: info\nlog-level: warn', /^log-level is set twice/],
    ['broken YAML', 'port: 1\n  zone: a\n', /^cannot read .*node\.yaml: .* at line \d+, column \d+$/],
    ['lines that are not YAML keys', 'port=1', /expected lines like "port: 6650"/],
    ['another encoding than UTF-8', Buffer.from('\uFEFFport: 1', 'utf16le'), /^cannot read .*utf-8/],
  ];
  for (const [name, content, message] of mistakes) {
    it(`is refused for ${name}`, () => {
      assert.throws(() => read(content), { name: 'SetupError', message });
    });
  }
});
