import type { Command } from 'commander';
import { isAuthenticating } from '../../services/broker/security/authentication/settings.js';
import { regionTable, thingsToTry } from '../greeting.js';
import { runUntilSignalled } from '../service/lifetime.js';
import { releaseYoungGeneration } from '../service/young-generation.js';
import { fromFlags } from '../settings/flags.js';
import { addStandaloneFlags, readStandaloneFlags } from '../standalone/flags.js';

export function addStandaloneCommand(program: Command): void {
  const command = program.command('standalone').description('run whole regions in one process, with nothing but Node');
  addStandaloneFlags(command).action(async ({ config }: { config?: string }) => {
    const settings = readStandaloneFlags(fromFlags(command));
    const { security } = settings;
    const { firstBroker } = await import('../standalone/plan.js');
    const { createLogger } = await import('../service/logger.js');
    const { startStandalone } = await import('../standalone/standalone.js');
    releaseYoungGeneration();
    const follow = config
      ? await (
          await import('../config/standalone-file.js')
        ).openStandaloneFile(config, fromFlags(command), firstBroker(settings))
      : undefined;
    const logger = createLogger(settings.logLevel);
    await runUntilSignalled(logger, async (crash) => {
      const standalone = await startStandalone({ ...settings, logger, crash });
      await follow?.(standalone.nodes);
      const { dir, regions } = standalone;
      const heading = `Geminga is running, with its data in ${dir}`;
      // They would lack the user's own authority and credentials.
      const tips = security.tlsCert || isAuthenticating(security) ? [] : [...thingsToTry(regions), ''];
      console.log([heading, '', ...regionTable(regions), '', ...tips, 'Ctrl-C stops it.'].join('\n'));
      return standalone;
    });
  });
}
