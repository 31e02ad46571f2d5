import type { Command } from 'commander';
import { workerConfigSchema } from '../../worker/config.js';
import { addServiceCommand } from './service.js';

export function addWorkerCommand(program: Command): void {
  addServiceCommand(
    program.command('worker').description('run a worker, which runs functions, sources and sinks'),
    workerConfigSchema,
    async () => (await import('../../worker/worker.js')).startWorker,
  );
}
