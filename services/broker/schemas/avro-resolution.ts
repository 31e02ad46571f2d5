import { InvalidSchemaError, isObject } from './json.js';
import type { AvroField, AvroSchema, AvroType } from './avro-schema.js';

/** Two small schemas can be made to have millions of pairs of types to compare. */
const STEPS_MAX = 1_000_000;
const BRANCHES_PER_STEP = 16;
const DEPTH_MAX = 600;
const PATH_FIELDS_MAX = 16;

const PROMOTIONS: Partial<Record<AvroType['kind'], readonly AvroType['kind'][]>> = {
  int: ['long', 'float', 'double'],
  long: ['float', 'double'],
  float: ['double'],
  string: ['bytes'],
  bytes: ['string'],
};

type AvroRecord = Extract<AvroType, { kind: 'record' }>;

interface Pair {
  readonly written: AvroType;
  readonly read: AvroType;
  readonly field?: string;
  readonly parent?: Pair;
}

class Effort {
  #steps = 0;

  spend(steps: number, depth = 0): void {
    this.#steps += steps;
    if (this.#steps > STEPS_MAX || depth > DEPTH_MAX) {
      throw new InvalidSchemaError("it is too intricate to be compared with the topic's schemas");
    }
  }
}

class PairMap<Value> {
  readonly #rows = new Map<AvroType, Map<AvroType, Value>>();

  get(written: AvroType, read: AvroType): Value | undefined {
    return this.#rows.get(written)?.get(read);
  }

  set(written: AvroType, read: AvroType, value: Value): Value {
    this.#rows.set(written, (this.#rows.get(written) ?? new Map<AvroType, Value>()).set(read, value));
    return value;
  }
}

function shortName(name: string): string {
  return name.slice(name.lastIndexOf('.') + 1);
}

function pathOf(pair: Pair): string {
  const fields: string[] = [];
  for (let at: Pair | undefined = pair; at && fields.length < PATH_FIELDS_MAX; at = at.parent) {
    if (at.field) fields.unshift(at.field);
  }
  return fields.join('.');
}

function describe(type: AvroType): string {
  return type.name === type.kind ? type.kind : `${type.kind} ${type.name}`;
}

/** Whether a default can be encoded as the type. */
function fits(type: AvroType, value: unknown, effort: Effort, depth = 0): boolean {
  effort.spend(1, depth);
  const inner = (part: AvroType, item: unknown): boolean => item !== undefined && fits(part, item, effort, depth + 1);
  switch (type.kind) {
    case 'null':
      return value === null;
    case 'boolean':
      return typeof value === 'boolean';
    case 'string':
    case 'bytes':
    case 'fixed':
      return typeof value === 'string';
    case 'enum':
      effort.spend(type.symbols.length);
      return typeof value === 'string' && type.symbols.includes(value);
    case 'union':
      return type.branches.some((branch) => inner(branch, value));
    // Java takes anything without members, null included, for an empty one.
    case 'array':
    case 'map':
      return typeof value !== 'object' || Object.values(value ?? {}).every((item) => inner(type.element, item));
    case 'record':
      effort.spend(type.fields.size);
      return [...type.fields].every(([name, field]) =>
        inner(field.type, isObject(value) && Object.hasOwn(value, name) ? value[name] : field.default),
      );
    default:
      return typeof value === 'number';
  }
}

/**
 * The rules are those of Java's Avro as a Pulsar broker applies them, which are looser than Avro's specification:
 * a record's name counts only for choosing a union's branch, and an enum's symbols do not count at all.
 */
class Resolution {
  readonly #matches = new PairMap<boolean>();
  readonly #alike = new PairMap<boolean>();
  readonly #effort = new Effort();

  constructor(private readonly reader: AvroSchema) {}

  firstFault(writer: AvroSchema): string | undefined {
    const seen = new PairMap<true>();
    const pairs: Pair[] = [{ written: writer.root, read: this.reader.root }];
    for (const pair of pairs) {
      const { written, read } = pair;
      if (seen.get(written, read)) continue;
      seen.set(written, read, true);
      const fault = this.#faultOf(written, read, 0) ?? this.#faultOfDefaults(written, read);
      if (fault) return pathOf(pair) === '' ? fault : `in field "${pathOf(pair)}", ${fault}`;
      for (const part of this.#partsOf(written, read)) pairs.push({ ...part, parent: pair });
    }
    return undefined;
  }

  /** What is wrong with the pair itself, its parts aside. */
  #faultOf(written: AvroType, read: AvroType, depth: number): string | undefined {
    this.#effort.spend(1, depth);
    if (written.kind === 'union') return undefined;
    if (read.kind === 'union') {
      const branch = this.#branchFor(written, read.branches, depth);
      return branch ? undefined : `the reader's union has no branch for ${describe(written)}`;
    }
    if (written.kind === 'record' && read.kind === 'record') {
      const [missing] = this.#unwritten(written, read).find(([, field]) => field.default === undefined) ?? [];
      return missing && `the reader's field "${missing}" is not written, and has no default`;
    }
    if (written.kind === 'fixed' && read.kind === 'fixed' && written.size !== read.size) {
      return `${written.size} fixed bytes cannot be read as ${read.size}`;
    }
    const isReadable =
      written.kind === read.kind ? this.#isNamesake(written, read) : PROMOTIONS[written.kind]?.includes(read.kind);
    return isReadable ? undefined : `${describe(written)} cannot be read as ${describe(read)}`;
  }

  #faultOfDefaults(written: AvroType, read: AvroType): string | undefined {
    if (written.kind !== 'record' || read.kind !== 'record') return undefined;
    const [unfit] = this.#unwritten(written, read).find(([, one]) => !fits(one.type, one.default, this.#effort)) ?? [];
    return unfit && `the reader's field "${unfit}" is not written, and its default is not of its type`;
  }

  #partsOf(written: AvroType, read: AvroType): Pair[] {
    if (written.kind === 'union') {
      if (this.#isAlike(written, read, 0)) return [];
      this.#effort.spend(written.branches.length);
      return written.branches.map((branch) => ({ written: branch, read }));
    }
    if (read.kind === 'union') {
      const branch = this.#branchFor(written, read.branches, 0);
      return branch ? [{ written, read: branch }] : [];
    }
    if ('element' in written && 'element' in read) return [{ written: written.element, read: read.element }];
    if (written.kind !== 'record' || read.kind !== 'record') return [];
    return [...this.#fieldsAsRead(written, read)].flatMap(([name, { type }]) => {
      const field = read.fields.get(name);
      return field ? [{ written: type, read: field.type, field: name }] : [];
    });
  }

  #nameAsRead({ kind, name }: AvroType): string {
    return kind === name ? name : (this.reader.aliases.get(name) ?? name);
  }

  #isNamesake(written: AvroType, read: AvroType): boolean {
    return shortName(this.#nameAsRead(written)) === shortName(read.name);
  }

  /** The aliases of fields count only between records of one full name. */
  #fieldsAsRead(written: AvroRecord, read: AvroRecord): ReadonlyMap<string, AvroField> {
    this.#effort.spend(written.fields.size + read.fields.size);
    if (this.#nameAsRead(written) !== read.name) return written.fields;
    const renamed = [...read.fields].flatMap(([name, { aliases }]) => aliases.map((alias) => [alias, name] as const));
    this.#effort.spend(renamed.length);
    if (renamed.length === 0) return written.fields;
    const names = new Map(renamed);
    return new Map([...written.fields].map(([name, field]) => [names.get(name) ?? name, field]));
  }

  #unwritten(written: AvroRecord, read: AvroRecord): [string, AvroField][] {
    const fields = this.#fieldsAsRead(written, read);
    return [...read.fields].filter(([name]) => !fields.has(name));
  }

  /** By full name, then a record by its fields, then by promotion. */
  #branchFor(written: AvroType, branches: readonly AvroType[], depth: number): AvroType | undefined {
    this.#effort.spend(branches.length / BRANCHES_PER_STEP);
    const name = this.#nameAsRead(written);
    const exact = branches.find((branch) => branch.kind === written.kind && branch.name === name);
    if (exact) return exact;
    if (written.kind !== 'record') return branches.find(({ kind }) => PROMOTIONS[written.kind]?.includes(kind));
    const matching = branches.filter((branch) => branch.kind === 'record' && this.#isMatch(written, branch, depth + 1));
    return matching.findLast((branch) => this.#isNamesake(written, branch)) ?? matching[0];
  }

  /** Looks no deeper than the records' own fields. Records that hold themselves match until shown not to. */
  #isMatch(written: AvroRecord, read: AvroRecord, depth: number): boolean {
    const known = this.#matches.get(written, read);
    if (known !== undefined) return known;
    this.#matches.set(written, read, true);
    const pairs = [{ written, read }, ...this.#partsOf(written, read)];
    return this.#matches.set(written, read, !pairs.some((pair) => this.#faultOf(pair.written, pair.read, depth)));
  }

  /** The same but for namespaces. Such unions are read branch by branch. */
  #isAlike(written: AvroType, read: AvroType, depth: number): boolean {
    this.#effort.spend(1, depth);
    if (written.kind !== read.kind || !this.#isNamesake(written, read)) return false;
    const areAlike = (ones: readonly AvroType[], others: readonly AvroType[]): boolean =>
      ones.length === others.length &&
      ones.every((one, index) => others[index] && this.#isAlike(one, others[index], depth + 1));
    if ('element' in written && 'element' in read) return areAlike([written.element], [read.element]);
    if ('branches' in written && 'branches' in read) return areAlike(written.branches, read.branches);
    if ('size' in written && 'size' in read) return written.size === read.size;
    const known = this.#alike.get(written, read);
    if (known !== undefined) return known;
    if ('symbols' in written && 'symbols' in read) {
      this.#effort.spend(written.symbols.length + read.symbols.length);
      return this.#alike.set(written, read, written.symbols.join() === read.symbols.join());
    }
    if (written.kind !== 'record' || read.kind !== 'record') return true;
    this.#alike.set(written, read, true);
    const fields = this.#fieldsAsRead(written, read);
    const typesOf = (all: typeof fields): AvroType[] => [...all.values()].map(({ type }) => type);
    const hasSameNames = [...fields.keys()].join() === [...read.fields.keys()].join();
    return this.#alike.set(written, read, hasSameNames && areAlike(typesOf(fields), typesOf(read.fields)));
  }
}

/** Why the reader cannot read what the writer wrote, if it cannot. */
export function whyUnreadable(writer: AvroSchema, reader: AvroSchema): string | undefined {
  return new Resolution(reader).firstFault(writer);
}
