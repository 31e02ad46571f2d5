import assert from 'node:assert/strict';
import fc from 'fast-check';
import { eventually } from '../support/eventually.js';
import { owed, readAll } from '../support/messages.js';
import { KEEP_NOTHING, Scene } from './scene.js';

const ROUNDS = 25;

describe('retention in a race with the offloader, sends and readers', () => {
  let scene: Scene;
  before(async () => {
    scene = await Scene.start();
    await scene.home.startOffloader();
    await scene.nextTopic();
  });
  after(() => scene.stop());

  it('loses nothing that is owed, fails no read, and leaves only what is owed', async () => {
    const { client, topic } = scene;
    await scene.setPolicy('retention', KEEP_NOTHING);
    await scene.createSubscription();
    const holes: string[] = [];
    const round = fc.record({ isHole: fc.nat(3).map((roll) => roll === 0), unloads: fc.boolean() });
    for (const [index, { isHole, unloads }] of fc.sample(round, { seed: 3, numRuns: ROUNDS }).entries()) {
      const text = `m${index}`;
      const [read] = await Promise.all([readAll(client, topic), scene.post('trim'), scene.send(text)]);
      assert.deepEqual(
        read.filter((one) => holes.includes(one)),
        holes,
      );
      await scene.ack(holes.length + 1, (one) => one === text && !isHole);
      if (isHole) holes.push(text);
      await (unloads ? scene.unload() : scene.post('trim'));
    }
    await scene.unload();
    await scene.post('trim');
    await scene.offloaded();
    const { ledgers } = await scene.admin.internalStats(topic);
    const held = await readAll(client, topic);
    for (const { entries } of ledgers) assert(held.splice(0, entries).some((text) => holes.includes(text)));
    assert.deepEqual(held, []);
    await eventually(() => {
      assert.equal(scene.objects('.segment').length, ledgers.length);
    });
    assert.deepEqual(await owed(client, topic, 's'), holes);
    assert.deepEqual(
      scene.home.logged.filter((line) => line.includes('cannot apply')),
      [],
    );
  });
});
