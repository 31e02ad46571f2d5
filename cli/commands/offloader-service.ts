import type { Command } from 'commander';
import { offloaderConfigSchema } from '../../services/offloader/config.js';
import { addServiceCommand } from './service.js';

export function addOffloaderCommand(program: Command): void {
  addServiceCommand(
    program.command('offloader').description('run an offloader, which moves history to a bucket and reads it back'),
    offloaderConfigSchema,
    async () => (await import('../../services/offloader/offloader.js')).startOffloader,
  );
}
