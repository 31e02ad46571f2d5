import { addWorkerCommand } from '../commands/worker-service.js';
import { runProgram } from '../program.js';

await runProgram([addWorkerCommand]);
