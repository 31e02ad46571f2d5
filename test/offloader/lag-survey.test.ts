import assert from 'node:assert/strict';
import { DEFAULT_POLICIES } from '../../lib/metadata/policies.js';
import type { SegmentRecord } from '../../proto/generated/geminga/SegmentRecord.js';
import { LagSurvey } from '../../services/offloader/lag-survey.js';
import { eventually } from '../support/eventually.js';

describe("the survey of an offloader's lag", () => {
  it('answers without a survey that drags on, and serves that one afterwards', async () => {
    const life = [{ sizeBytes: 5, sealedAtMs: 1, offloadedAtMs: 0 } as SegmentRecord];
    const world = { surveys: 0, isDragging: true };
    function* lives() {
      world.surveys++;
      yield life;
      while (world.isDragging) yield [];
    }
    const survey = new LagSurvey({ lives }, { policiesOf: () => DEFAULT_POLICIES });
    assert.deepEqual([await survey.lag(), await survey.lag()], [undefined, undefined]);
    world.isDragging = false;
    const { ledgers, bytes } = await eventually(async () => (await survey.lag()) ?? assert.fail('no sum yet'));
    await survey.lag();
    assert.deepEqual([ledgers, bytes, world.surveys], [1, 5, 1]);
  });
});
