import { addReplicatorCommand } from '../commands/replicator-service.js';
import { runProgram } from '../program.js';

await runProgram([addReplicatorCommand]);
