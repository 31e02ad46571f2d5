import assert from 'node:assert/strict';
import fc from 'fast-check';
import { schemaProto } from '../../proto/schemas.js';
import { whyIncompatible } from '../../services/broker/schemas/compatibility.js';
import { define, SCHEMA_BYTES_MAX, versionOf } from '../../services/broker/schemas/definition.js';
import { InvalidSchemaError } from '../../services/broker/schemas/json.js';
import { halvesFromJson } from '../../services/broker/schemas/key-value.js';
import { versionToBytes } from '../../services/broker/schemas/schema-registry.js';
import { body, field, order, record } from './bodies.js';

const avro = (definition: unknown) => define(body('AVRO', definition));
const times = <Item>(count: number, make: (index: number) => Item) => Array.from({ length: count }, (_, i) => make(i));

function keyValue(keyType: string, encoding: string, value: unknown = record('Order', field('id'))) {
  const properties = { 'key.schema.type': keyType, 'value.schema.type': 'AVRO', 'kv.encoding.type': encoding };
  return define(body('KEY_VALUE', halvesFromJson(JSON.stringify({ key: '', value })), properties));
}

function native(root: string, fileNames = ['a.proto', 'b.proto']) {
  const { DescribedFile, DescribedFiles, DescribedMessage } = schemaProto;
  const outer = DescribedMessage.serialize({
    name: 'Outer',
    messages: [DescribedMessage.serialize({ name: 'Inner' })],
  });
  const files = fileNames.map((name) =>
    DescribedFile.serialize({
      name,
      packageName: 'shop',
      ...(name === 'a.proto' && { imports: ['b.proto'], messages: [outer] }),
    }),
  );
  const fileDescriptorSet = DescribedFiles.serialize({ files }).toString('base64');
  return define(
    body('PROTOBUF_NATIVE', { fileDescriptorSet, rootMessageTypeName: root, rootFileDescriptorName: 'a.proto' }),
  );
}

describe("a schema's version", () => {
  it('is the same in every release, since stored messages carry it', () => {
    const rich = record(
      'shop.Order',
      field('at', { type: 'long', logicalType: 'timestamp-millis' }, { order: 'descending', tag: { b: 1, a: 2 } }),
      field('next', ['null', 'Order'], { default: null }),
      field('suits', { type: 'array', items: { type: 'enum', name: 'Suit', symbols: ['A'], default: 'A' } }),
      field('digests', { type: 'map', values: { type: 'fixed', name: 'other.Digest', size: 4 } }),
    );
    const definitions = [define(body('STRING')), avro(rich), keyValue('INT32', 'INLINE'), native('shop.Outer')];
    assert.deepEqual(
      definitions.map(versionOf),
      [7962689433305163, 6780748644184640, 6533741302741557, 7177029471575648],
    );
  });

  it('is exact in JSON, is no ordinal, and is ASCII', () => {
    fc.assert(
      fc.property(fc.nat(), (seed) => {
        const version = versionOf(define(order(`f${seed}`)));
        assert(Number.isSafeInteger(version) && version >= 2 ** 52);
        assert(versionToBytes(version).every((byte) => byte < 0x80));
      }),
      { seed: 1 },
    );
  });

  it('does not depend on what the clients write differently', () => {
    assert.equal(define(body('STRING', 'null')).digest, define(body('STRING', '', { __charset: 'UTF-8' })).digest);
    assert.equal(define(order('a', 'a doc, with // and [')).digest, define(order('a')).digest);
    assert.equal(native('shop.Outer', ['b.proto', 'a.proto']).digest, native('shop.Outer').digest);
  });

  it('depends on all that a decoder needs', () => {
    const definitions = [
      ...['int', 'long', { type: 'int', logicalType: 'date' }].map((type) => avro(record('A', field('x', type)))),
      ...[0, 1].map((value) => avro(record('A', field('x', 'int', { default: value })))),
      avro(record('a.A', field('x'))),
      define(body('JSON', record('A', field('x')))),
      ...[keyValue('INT32', 'INLINE'), keyValue('STRING', 'INLINE'), keyValue('INT32', 'SEPARATED')],
      ...[native('shop.Outer'), native('shop.Outer.Inner')],
    ];
    assert.equal(new Set(definitions.map(versionOf)).size, definitions.length);
  });
});

describe('an incompatible schema', () => {
  const nested = (...fields: unknown[]) => record('Order', field('buyer', ['null', record('Person', ...fields)]));

  it('is told the field and the rule', () => {
    const why = (...fields: unknown[]) => whyIncompatible(avro(nested(...fields)), avro(nested(field('age'))), 'FULL');
    assert.equal(
      why(field('age', 'string')),
      'it cannot read what that version writes: in field "buyer.age", int cannot be read as string',
    );
    assert.equal(
      why(),
      `that version cannot read what it writes: in field "buyer", the reader's field "age" is not written, and has no default`,
    );
    assert.match(why(field('age'), field('x', 'string', { default: null })) ?? '', /"x" .* default is not of its type/);
  });

  it('is told which half is at fault', () => {
    const stored = keyValue('INT32', 'INLINE');
    assert.equal(
      whyIncompatible(keyValue('STRING', 'INLINE'), stored, 'FULL'),
      'for the key, its type is STRING, not INT32',
    );
    assert.match(
      whyIncompatible(keyValue('INT32', 'INLINE', nested()), stored, 'FULL') ?? '',
      /^for the value, .*"buyer"/,
    );
  });
});

describe('a hostile schema', () => {
  it('is refused past the limits on size and depth, and taken within them', () => {
    const deep = (levels: number, leaf: string) =>
      times(levels, (index) => index).reduce<unknown>(
        (inner, index) => record(`R${index}`, field('x', ['null', inner])),
        leaf,
      );
    assert.equal(whyIncompatible(avro(deep(250, 'long')), avro(deep(250, 'int')), 'BACKWARD'), undefined);
    assert.throws(() => avro(deep(251, 'int')), /nested more than 1000 deep/);
    assert.throws(() => define(order('a', 'x'.repeat(SCHEMA_BYTES_MAX))), /over the limit of 524288/);
    assert.throws(() => avro(record('a'.repeat(513))), /at most 512 characters/);
  });

  it('cannot make a comparison endless', () => {
    const many = (prefix: string) =>
      avro(
        record(
          'A',
          field(
            'x',
            times(3000, (index) => record(prefix + String(index))),
          ),
        ),
      );
    assert.throws(() => whyIncompatible(many('B'), many('C'), 'FULL'), /too intricate/);
    const endlessDefault = avro(record('A', field('self', 'A', { default: {} })));
    assert.throws(() => whyIncompatible(endlessDefault, avro(record('A')), 'FULL'), /too intricate/);
    const chain = (name: string) => {
      const link = (index: number) => record(`B${index}`, field('x', [`B${(index + 1) % 2000}`]));
      return avro(record(name, ...times(2000, (index) => field(`f${index}`, link(index)))));
    };
    assert.throws(() => whyIncompatible(chain('A'), chain('C'), 'FULL'), /too intricate/);
  });

  it('is not mistaken for a large one', () => {
    const wide = (...more: unknown[]) =>
      avro(record('A', ...times(10_000, (index) => field(`f${index}`, ['null', 'string'])), ...more));
    assert.equal(whyIncompatible(wide(field('x', 'int', { default: 0 })), wide(), 'FULL'), undefined);
  });

  it('keeps the names of JavaScript as text', () => {
    const reader = avro(record('constructor', field('x', record('toString', field('__proto__')), { default: {} })));
    assert.match(whyIncompatible(reader, avro(record('constructor')), 'BACKWARD') ?? '', /default is not of its type/);
  });

  it('is told what its descriptors lack', () => {
    assert.throws(() => native('shop.Outer.Missing'), /has no message "shop.Outer.Missing"/);
    assert.throws(() => native('shop.Outer', ['a.proto']), /lacks the file "b.proto"/);
  });

  it('is either taken or called invalid, whatever it holds', () => {
    const word = fc.constantFrom('record', 'enum', 'fixed', 'array', 'map', 'int', 'null', 'A', 'a.B', '', 1, null);
    const keys = ['type', 'name', 'namespace', 'fields', 'items', 'values', 'symbols', 'size', 'aliases', 'default'];
    const { node } = fc.letrec((tie) => ({
      node: fc.oneof(
        { maxDepth: 4 },
        word,
        fc.array(tie('node'), { maxLength: 3 }),
        fc.dictionary(fc.constantFrom(...keys), tie('node')),
        fc
          .array(fc.record({ name: word, type: tie('node'), default: tie('node') }), { maxLength: 2 })
          .map((fields) => record('A', ...fields)),
      ),
    }));
    const bytes = fc.uint8Array().map((array) => Buffer.from(array));
    const descriptors = bytes.map((set) => ({
      fileDescriptorSet: set.toString('base64'),
      rootMessageTypeName: 'A',
      rootFileDescriptorName: '',
    }));
    const bodies = fc.oneof(
      node.map((definition) => body('JSON', JSON.stringify(definition))),
      descriptors.map((definition) => body('PROTOBUF_NATIVE', definition)),
      fc.record({ type: fc.nat(25), data: bytes, properties: fc.constant([]).map(() => []) }),
    );
    const stored = define(body('JSON', record('A', field('A', ['null', 'A']))));
    fc.assert(
      fc.property(bodies, (hostile) => {
        try {
          whyIncompatible(define(hostile), stored, 'FULL');
        } catch (error) {
          assert(error instanceof InvalidSchemaError, String(error));
        }
      }),
      { seed: 1, numRuns: 3000 },
    );
  });
});
