import { z } from 'zod';
import { SetupError } from '../../lib/runtime/errors.js';
import { suggestion } from '../../lib/runtime/nearest.js';
import type { Source } from './flags.js';
import type { Given, Setting } from './setting.js';

const textSchema = z.union([z.string(), z.array(z.string()), z.null()]);
const OVERRIDE = 'override';

export interface FileSettings {
  readonly plain: Source;
  /** These win over every other source. */
  readonly override: Source;
}

/** `example` is a line that would do. */
export function mappingOf(content: unknown, place: string, example = 'port: 6650'): Map<unknown, unknown> {
  if (content instanceof Map) return new Map(content);
  if (content === null || content === undefined) return new Map();
  throw new SetupError(`cannot read ${place}: expected lines like "${example}"`);
}

/** A key with no value is not set. */
export function sourceOf(
  mapping: Map<unknown, unknown>,
  place: string,
  settings: readonly Setting[],
  sections: string[] = [],
): Source {
  const values = new Map<string, Given | undefined>();
  for (const [rawKey, value] of mapping) {
    const key = String(rawKey);
    const setting = settings.find((known) => known.isSpelled(key));
    if (!setting) {
      const hint = suggestion(key, [...settings.map(({ name }) => name), ...sections], '--help lists the settings');
      throw new SetupError(`unknown setting ${JSON.stringify(key)} in ${place}: ${hint}`);
    }
    if (values.has(setting.key)) throw new SetupError(`${setting.name} is set twice in ${place}`);
    const source = `${key} in ${place}`;
    const { data: text, success } = textSchema.safeParse(value);
    if (!success) throw new SetupError(`bad value for ${source}: must not have keys of its own`);
    values.set(setting.key, text === null ? undefined : { text, source });
  }
  return ({ key }) => values.get(key);
}

/** `place` names the file, or the part of it. */
export function settingsIn(content: unknown, place: string, settings: readonly Setting[]): FileSettings {
  const mapping = mappingOf(content, place);
  const section = `the ${OVERRIDE} section of ${place}`;
  const override = sourceOf(mappingOf(mapping.get(OVERRIDE), section, 'log-level: debug'), section, settings);
  mapping.delete(OVERRIDE);
  return { plain: sourceOf(mapping, place, settings, [OVERRIDE]), override };
}
