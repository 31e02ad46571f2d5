import type { Command } from 'commander';
import { regionTable, thingsToTry } from '../greeting.js';
import { runUntilSignalled } from '../service/lifetime.js';
import { addFlags, fromFlags, readSettings } from '../settings/flags.js';
import { standaloneSchema } from '../settings/schemas.js';

export function addStandaloneCommand(program: Command): void {
  const command = program.command('standalone').description('run whole regions in one process, with nothing but Node');
  addFlags(command, standaloneSchema).action(async () => {
    const settings = readSettings(standaloneSchema, fromFlags(command));
    const { createLogger } = await import('../service/logger.js');
    const { startStandalone } = await import('../standalone/standalone.js');
    const logger = createLogger(settings.logLevel);
    await runUntilSignalled(logger, async (crash) => {
      const standalone = await startStandalone({ ...settings, logger, crash });
      const { dir, regions } = standalone;
      const heading = `Geminga is running, with its data in ${dir}`;
      console.log(
        [heading, '', ...regionTable(regions), '', ...thingsToTry(regions), '', 'Ctrl-C stops it.'].join('\n'),
      );
      return standalone;
    });
  });
}
