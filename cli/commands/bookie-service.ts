import type { Command } from 'commander';
import { bookieConfigSchema } from '../../services/bookie/config.js';
import { addBookieCommands } from './bookie.js';
import { addServiceCommand } from './service.js';

export function addBookieCommand(program: Command): void {
  const bookie = addServiceCommand(
    program.command('bookie').description('run a bookie, which stores messages on its disk'),
    bookieConfigSchema,
    async () => (await import('../../services/bookie/bookie.js')).startBookie,
  );
  addBookieCommands(bookie);
}
