// The benchmark's delaying proxy. It has a process of its own, so that the load does not add to its delay.
import { Gate } from '../../test/support/gate.js';

const [target = '', roundTripMs] = process.argv.slice(2);
const gate = await Gate.open(() => target);
gate.roundTripMs = Number(roundTripMs);
process.on('disconnect', () => process.exit());
process.send?.(gate.address);
