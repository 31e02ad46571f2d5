import type { Role } from '../../lib/metadata/region.js';
import { nearest } from '../../lib/runtime/nearest.js';
import { GATE_VARIABLE } from '../service/starting-gate.js';
import { isServiceLink } from '../settings/flags.js';
import { CATALOG } from './catalog.js';

const PREFIX = 'GEMINGA_';
const COMMAND_VARIABLES = ['GEMINGA_CONFIG', 'GEMINGA_TOKEN', 'GEMINGA_ADMIN_URL', 'GEMINGA_CONTEXT'];

const variablesOf = ({ settings }: (typeof CATALOG)[Role]): string[] => settings.map(({ variable }) => variable);

/**
 * A warning for each GEMINGA_* variable that nothing reads. It is no error, since an environment is shared: with the
 * operator's own scripts, and during an upgrade with another release.
 */
export function strayVariables(role: Role): string[] {
  const known = new Set([...Object.values(CATALOG).flatMap(variablesOf), ...COMMAND_VARIABLES, GATE_VARIABLE]);
  const endings = [...variablesOf(CATALOG[role]), ...COMMAND_VARIABLES].map((name) => name.slice(PREFIX.length));
  return Object.entries(process.env)
    .filter(([name, text]) => text && name.startsWith(PREFIX) && !known.has(name) && !isServiceLink(name, text))
    .map(([name]) => {
      const meant = nearest(name.slice(PREFIX.length), endings);
      return `${name} is not a setting, and is ignored${meant ? `: did you mean ${PREFIX}${meant}?` : ''}`;
    });
}
