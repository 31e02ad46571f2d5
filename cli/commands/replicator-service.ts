import type { Command } from 'commander';
import { replicatorConfigSchema } from '../../services/replicator/config.js';
import { addServiceCommand } from './service.js';

export function addReplicatorCommand(program: Command): void {
  addServiceCommand(
    program.command('replicator').description('run a replicator, which connects its region to the others'),
    replicatorConfigSchema,
    async () => (await import('../../services/replicator/replicator.js')).startReplicator,
  );
}
