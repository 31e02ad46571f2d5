import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);

/** Comparing costs the product of the lengths, and the text may come from a request. */
const TYPED_LENGTH_MAX = 100;
const EDITED_SHARE_MAX = 0.5;

const lettersOf = (name: string): string => name.toLowerCase().replace(/[^a-z\d]/g, '');

/** The name that was most likely meant, whatever the case and the separators. Undefined if none is near. */
export function nearest(typed: string, names: readonly string[]): string | undefined {
  // Not before it is needed: it loads ICU's collation tables.
  const levenshtein = require('fast-levenshtein') as { get(one: string, other: string): number };
  const letters = lettersOf(typed.slice(0, TYPED_LENGTH_MAX));
  const ranked = names
    .map((name) => {
      const own = lettersOf(name);
      return { name, own, share: levenshtein.get(letters, own) / Math.max(letters.length, own.length) };
    })
    .sort((one, other) => one.share - other.share);
  const abridged = ranked.find(({ own }) => letters.length > 2 && own.includes(letters));
  return (abridged ?? ranked.find(({ share }) => share <= EDITED_SHARE_MAX))?.name;
}

/** For the end of a message about an unknown name. */
export function suggestion(typed: string, names: readonly string[], otherwise: string): string {
  const name = nearest(typed, names);
  return name === undefined ? otherwise : `did you mean ${name}?`;
}
