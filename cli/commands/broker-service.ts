import type { Command } from 'commander';
import { brokerConfigSchema } from '../../services/broker/config.js';
import { addServiceCommand } from './service.js';

export function addBrokerCommand(program: Command): void {
  addServiceCommand(
    program.command('broker').description('run a broker, which serves Pulsar clients and the admin API'),
    brokerConfigSchema,
    async () => (await import('../../services/broker/broker.js')).startBroker,
  );
}
