import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { Command } from 'commander';
import { parse } from 'yaml';
import { BadValueError } from '../../lib/config/catalog.js';
import type { JobKind } from '../../lib/jobs/names.js';
import { messageOf, SetupError } from '../../lib/runtime/errors.js';
import { savedText } from '../../lib/tokens/saved-text.js';
import { mappingOf, sourceOf } from '../settings/config-file.js';
import { cannotRead, readYaml } from '../settings/yaml-file.js';
import { fromFlags, type Source } from '../settings/flags.js';
import type { Given, Setting } from '../settings/setting.js';
import { fieldsOf, fileSettingOf, isJson } from './spec-settings.js';

interface Place {
  readonly source: Source;
  /** Where its relative paths start. */
  readonly folder: string;
}

function specFile(file: string, fields: readonly Setting[]): Place {
  const { document, content } = readYaml(file);
  const mapping = mappingOf(content, file, 'output: counts');
  for (const [key, value] of mapping) {
    if (!(value instanceof Map) || !fields.some((field) => isJson(field) && field.isSpelled(String(key)))) continue;
    // Read once more, since here numbers and booleans are to stay what they are.
    const typed = parse(document.toString(), { merge: true }) as Record<string, unknown>;
    mapping.set(key, JSON.stringify(typed[String(key)]));
  }
  const settings = [...fields, ...fields.flatMap((field) => fileSettingOf(field) ?? [])];
  return { source: sourceOf(mapping, file, settings), folder: dirname(file) };
}

function textIn(file: string): string {
  try {
    const text = savedText(readFileSync(file));
    if (!text) throw new Error(text === '' ? 'it is empty' : 'it is not text');
    return text;
  } catch (error) {
    throw cannotRead(file, error);
  }
}

function objectIn({ name, schema }: Setting, { text, source }: Given): unknown {
  let value: unknown;
  try {
    value = JSON.parse(String(text));
  } catch (error) {
    throw new BadValueError(text, source, `must be JSON: ${messageOf(error)}`);
  }
  const [issue] = schema.safeParse(value).error?.issues ?? [];
  if (!issue) return value;
  throw new SetupError(
    `${name} ${issue.code === 'custom' ? issue.message : 'must be an object, such as {"limit": 5}'}`,
  );
}

function valueIn({ source, folder }: Place, field: Setting): unknown {
  const given = source(field);
  const fileSetting = fileSettingOf(field);
  if (!fileSetting) return given && (isJson(field) ? objectIn(field, given) : field.parse(given));
  const file = source(fileSetting);
  if (file && given) throw new SetupError(`${file.source} does not go with ${given.source}`);
  // Left for the broker to check: our own refusals quote the value.
  return file ? textIn(resolve(folder, fileSetting.parse(file) as string)) : given?.text;
}

/** The fields that the flags and the `--spec` file give. `isWhole` insists on those that have no default. */
export function givenSpec(kind: JobKind, command: Command, isWhole: boolean): Record<string, unknown> {
  const fields = fieldsOf(kind);
  const { spec: file } = command.opts<{ spec?: string }>();
  const places = [{ source: fromFlags(command), folder: '.' }, ...(file === undefined ? [] : [specFile(file, fields)])];
  const spec: Record<string, unknown> = {};
  for (const field of fields) {
    for (const place of places) spec[field.key] ??= valueIn(place, field);
  }
  for (const field of fields) if (isWhole && spec[field.key] === undefined) field.parse(undefined);
  return spec;
}
