import type { OutgoingCommand, ServerError } from '../../../lib/wire/commands.js';
import { toBrokerError } from '../errors.js';
import type { Connection } from './connection.js';

export interface Refusal {
  readonly error: ServerError;
  readonly message: string;
}

/** What a request counts for against the connection's bound while it is under way. */
export const REQUEST_BYTES = 4096;

/** Runs a request and sends its answer, if it has one. A failure is put into words by `refuse`. */
export function serve(
  connection: Connection,
  work: () => Promise<OutgoingCommand | undefined>,
  refuse: (refusal: Refusal) => OutgoingCommand | undefined,
  heldBytes = REQUEST_BYTES,
): void {
  connection.hold(heldBytes);
  void work()
    .catch((cause: unknown) => {
      const { kind, serverError, message } = toBrokerError(cause);
      if (kind === 'internal') connection.logger.error({ err: cause }, 'a request failed');
      else connection.logger.debug(`refused a request: ${message}`);
      return refuse({ error: serverError, message });
    })
    .then((answer) => {
      if (answer) connection.outbox.send(answer);
      connection.release(heldBytes);
    });
}

/** For the requests whose failure is a plain Error command. */
export function serveRequest(
  connection: Connection,
  requestId: string,
  work: () => Promise<OutgoingCommand | undefined>,
): void {
  serve(connection, work, (refusal) => ({ error: { requestId, ...refusal } }));
}
