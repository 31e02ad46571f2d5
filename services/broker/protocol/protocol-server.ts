import { createServer, type Server } from 'node:net';
import type { BrokerParts } from '../parts.js';
import { Connection } from './connection.js';
import { Intake } from './intake.js';
import { Session } from './session.js';

const KEEP_ALIVE_MS = 30_000;
const CONNECTIONS_MAX = 50_000;

export interface ProtocolServer {
  readonly server: Server;
  close(): void;
}

/** Pulsar's binary protocol. */
export function createProtocolServer(parts: BrokerParts): ProtocolServer {
  const connections = new Set<Connection>();
  const intake = new Intake();
  const server = createServer({ noDelay: true }, (socket) => {
    const connection = new Connection(socket, intake, parts.logger, (accepted) => new Session(accepted, parts));
    connections.add(connection);
    socket.on('close', () => connections.delete(connection));
  });
  server.maxConnections = CONNECTIONS_MAX;
  server.on('drop', () => {
    parts.logger.warn(`refused a connection: the limit is ${CONNECTIONS_MAX}`);
  });
  const keepAlive = setInterval(() => {
    for (const connection of connections) connection.checkAlive();
  }, KEEP_ALIVE_MS);
  return {
    server,
    close(): void {
      clearInterval(keepAlive);
      server.close();
      for (const connection of connections) connection.close();
    },
  };
}
