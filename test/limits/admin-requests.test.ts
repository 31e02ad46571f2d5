import assert from 'node:assert/strict';
import { mock } from 'node:test';
import { deferred } from '../../lib/runtime/async.js';
import { Secured } from '../authorization/secured.js';
import { eventually } from '../support/eventually.js';
import { TestRegion } from '../support/test-region.js';
import { Catalog } from '../../services/broker/catalog.js';

describe("a role's admin requests", () => {
  let secured: Secured;
  before(async () => (secured = await new Secured(await TestRegion.start()).addBrokers(1)));
  after(() => {
    mock.restoreAll();
    return secured.region.stop();
  });

  it('are refused past the limit, also once their client has left, and hinder no other role', async () => {
    const { broker, root, tokens } = secured;
    const [greedy, modest] = [await secured.addTenant('greedy'), await secured.addTenant('modest')];
    broker.reconfigure({ maxAdminRequestsPerRole: 2 });
    const released = deferred();
    const listing = mock.method(Catalog.prototype, 'scanPartitioned', async function* () {
      await released.promise;
      yield* [];
    });
    const path = 'persistent/greedy/ns/partitioned';
    const leaving = new AbortController();
    const left = fetch(`${broker.adminUrl}/admin/v2/${path}`, {
      headers: tokens.headers('greedy-admin'),
      signal: leaving.signal,
    });
    const waiting = [greedy, root, root, root].map((admin) => admin.get(path));
    await eventually(() => {
      assert.equal(listing.mock.callCount(), 5);
    });
    leaving.abort();
    await assert.rejects(left);

    await modest.write('PUT', 'namespaces/modest/more');
    const refusal = /role greedy-admin has too many requests under way: .* 2 \(--max-admin-requests-per-role\)/;
    await greedy.refuses(429, refusal, 'PUT', 'namespaces/greedy/more');
    released.resolve();
    await Promise.all(waiting);

    broker.reconfigure({ maxAdminRequestsPerRole: 1 });
    await greedy.refuses(404, /does not exist/, 'GET', 'namespaces/greedy/more');
    const head = { method: 'HEAD', headers: tokens.headers('greedy-admin') };
    assert.equal((await fetch(`${broker.adminUrl}/admin/v2/namespaces/greedy`, head)).status, 200);
    await greedy.write('PUT', 'namespaces/greedy/more');
    await greedy.write('POST', 'namespaces/greedy/more/messageTTL', 60);
  });
});
