import path from 'node:path';
import { GrpcNetwork } from '../../lib/ledger/grpc-network.js';
import type { InternalTls } from '../../lib/runtime/internal-tls.js';
import type { ServiceContext } from '../../lib/runtime/service.js';
import type { BookieConfig } from './config.js';
import { serveBookie } from './listener.js';
import { startBookieNode, type Machine, type RunningBookie } from './node.js';
import { realDrive } from './real-drive.js';

export type { RunningBookie };

export function realMachine(config: BookieConfig, tls?: InternalTls): Machine {
  return {
    drive: realDrive(path.resolve(config.dataDir), config.journalDir && path.resolve(config.journalDir)),
    network: new GrpcNetwork(tls),
    serve: (handlers) => serveBookie(config, handlers, tls),
  };
}

export function startBookie(config: BookieConfig, context: ServiceContext): Promise<RunningBookie> {
  return startBookieNode(config, context, realMachine(config, context.tls));
}
