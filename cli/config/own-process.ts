import { NodeConfig } from '../../lib/config/node-config.js';
import { valuesOf, type Choices } from '../../lib/config/resolve.js';
import type { Role } from '../../lib/metadata/region.js';
import type { ListenerConfig } from '../../lib/runtime/config.js';
import { joinAddress } from '../../lib/runtime/listen.js';
import { createLogger } from '../service/logger.js';
import { settingsIn } from '../settings/config-file.js';
import { fromVariables, type Source } from '../settings/flags.js';
import type { ProcessSettings } from '../settings/schemas.js';
import { CATALOG } from './catalog.js';
import { readLocal } from './local-settings.js';
import { strayVariables } from './stray-variables.js';

type CommonSettings = ProcessSettings & ListenerConfig & { readonly port: number };

/** `content` is that of the file at `path`, if there is one. */
export function readOwnSettings(role: Role, flags: Source, path: string | undefined, content: unknown): Choices {
  const { settings } = CATALOG[role];
  const { override, plain } = settingsIn(content, path ?? '', settings);
  return readLocal(settings, [
    ['override', override],
    ['flag', flags],
    ['variable', fromVariables],
    ['file', plain],
  ]);
}

/** The settings of a node that has a process to itself. They follow its file from now on. */
export async function configureProcess(role: Role, flags: Source, path: string | undefined): Promise<NodeConfig> {
  const read = (content: unknown): Choices => readOwnSettings(role, flags, path, content);
  const file = path ? await (await import('./settings-file.js')).SettingsFile.open(path) : undefined;
  const local = read(file?.content);
  const { region, logLevel, logFile, nodeName, host, advertisedHost, port } = valuesOf(local) as CommonSettings;
  const name = nodeName ?? (port === 0 ? undefined : joinAddress(advertisedHost ?? host, port));
  const logger = createLogger(logLevel, logFile).child({ region, role });
  for (const warning of strayVariables(role)) logger.warn(warning);
  const node = new NodeConfig({ catalog: CATALOG, role, name, local, logger });
  await file?.watch({
    take(content) {
      node.takeLocal(read(content));
    },
    refuse: node.refuseFile.bind(node),
  });
  return node;
}
