import type { Command } from 'commander';
import { z } from 'zod';
import type { Role } from '../../lib/metadata/region.js';
import type { RunningService, ServiceContext } from '../../lib/runtime/service.js';
import { addFlags, fromFlags, type SettingsSchema } from '../settings/flags.js';
import { processSchema } from '../settings/schemas.js';

const SOURCES_HELP = `
Each flag is also a variable (GEMINGA_LOG_LEVEL) and a key of the YAML file (log-level).
A flag wins over a variable, and a variable over the file.
A setting marked [live] changes without a restart: by the file, or by "geminga config set", which wins over a flag.
One marked [live by file] changes by the file alone. The file's "override" section wins over everything.`;

export function addServiceCommand<Schema extends SettingsSchema>(
  command: Command,
  serviceSchema: Schema,
  load: () => Promise<(config: z.output<Schema>, context: ServiceContext) => Promise<RunningService>>,
): Command {
  const schema = z.strictObject({ ...processSchema.shape, ...serviceSchema.shape });
  return addFlags(command.option('--config <file>', 'YAML file of settings'), schema)
    .addHelpText('after', SOURCES_HELP)
    .action(async ({ config: file = process.env.GEMINGA_CONFIG }: { config?: string }) => {
      const { configureProcess } = await import('../config/own-process.js');
      const node = await configureProcess(command.name() as Role, fromFlags(command), file);
      const { runService } = await import('../service/run-service.js');
      await runService(node, async () => (await load()).bind(undefined, node.values as z.output<Schema>));
    });
}
