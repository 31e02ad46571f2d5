import { once } from 'node:events';
import { connect, createServer, type AddressInfo } from 'node:net';

/** A second address for a cluster, which is closed until the test opens it. */
export class Relay {
  url = '';
  isOpen = false;
  readonly #server = createServer((near) => {
    if (!this.isOpen) return void near.destroy();
    const far = connect(Number(this.target.port), this.target.hostname);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const) {
      from.on('error', () => undefined).on('close', () => to.destroy());
      from.pipe(to);
    }
  });

  private constructor(private readonly target: URL) {}

  static async to(serviceUrl: string) {
    const relay = new Relay(new URL(serviceUrl.replace(/,.*/, '')));
    await once(relay.#server.listen(0, '127.0.0.1').unref(), 'listening');
    relay.url = `pulsar://127.0.0.1:${(relay.#server.address() as AddressInfo).port}`;
    return relay;
  }
}
