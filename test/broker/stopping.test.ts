import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'node:net';
import { TestRegion } from '../support/test-region.js';

describe('a broker that stops', () => {
  it('ends an admin request that is under way, and does not wait for it', async () => {
    const region = await TestRegion.start();
    try {
      const broker = await region.startBroker();
      const socket = connect(Number(new URL(broker.adminUrl).port), '127.0.0.1').on('error', () => undefined);
      socket.write('PUT /admin/v2/tenants/t HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n');
      assert.match(String((await once(socket, 'data'))[0]), /100 Continue/);
      const closed = new Promise((resolve) => socket.once('close', resolve));
      let answer = '';
      socket.on('data', (chunk) => (answer += String(chunk)));
      await Promise.all([broker.stop(), closed]);
      assert.equal(answer, '');
    } finally {
      await region.stop();
    }
  });
});
