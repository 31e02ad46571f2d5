import assert from 'node:assert/strict';
import { FuzzRun } from './fuzz-run.js';

describe('a broker that is sent made-up frames', () => {
  it('answers or closes each connection, and goes on serving a well-behaved client', async () => {
    const { answers, closedByBroker } = await FuzzRun.perform(1, (round) => round < 8);
    assert(closedByBroker > 0);
    for (const type of ['sendReceipt', 'delivery', 'error']) assert(answers[type], `no ${type} came`);
  });
});
