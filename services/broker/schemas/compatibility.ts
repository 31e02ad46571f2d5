import type { SchemaCompatibility } from '../../../lib/metadata/policies.js';
import { whyUnreadable } from './avro-resolution.js';
import type { Definition } from './definition.js';
import { quote } from './json.js';

/** A consumer only reads, so Pulsar asks less of it. Under FULL_TRANSITIVE, though, it asks the same. */
export function strategyForConsumers(strategy: SchemaCompatibility): SchemaCompatibility {
  return strategy === 'FULL' || strategy.startsWith('FORWARD') ? 'BACKWARD' : strategy;
}

/** Those of a topic's schemas, oldest first, that a new one is compared with. */
export function rivalsUnder<Schema>(strategy: SchemaCompatibility, schemas: readonly Schema[]): Schema[] {
  if (strategy === 'ALWAYS_COMPATIBLE') return [];
  return schemas.slice(strategy.endsWith('_TRANSITIVE') ? 0 : -1).reverse();
}

/** The field and the rule that stand in the way, if any does. */
export function whyIncompatible(
  offered: Definition,
  stored: Definition,
  strategy: SchemaCompatibility,
): string | undefined {
  if (offered.type !== stored.type) return `its type is ${offered.type}, not ${stored.type}`;
  if (strategy === 'ALWAYS_INCOMPATIBLE') return offered.type === 'EXTERNAL' ? undefined : 'no change is allowed';
  if (offered.digest === stored.digest) return undefined;
  if (offered.rootMessage !== stored.rootMessage) {
    return `its root message is ${quote(offered.rootMessage ?? '')}, not ${quote(stored.rootMessage ?? '')}`;
  }
  if (offered.halves && stored.halves) {
    for (const half of ['key', 'value'] as const) {
      const fault = whyIncompatible(offered.halves[half], stored.halves[half], strategy);
      if (fault) return `for the ${half}, ${fault}`;
    }
  }
  if (!offered.avro || !stored.avro) return undefined;
  const backward = !strategy.startsWith('FORWARD') && whyUnreadable(stored.avro, offered.avro);
  if (backward) return `it cannot read what that version writes: ${backward}`;
  const forward = !strategy.startsWith('BACKWARD') && whyUnreadable(offered.avro, stored.avro);
  return forward ? `that version cannot read what it writes: ${forward}` : undefined;
}
