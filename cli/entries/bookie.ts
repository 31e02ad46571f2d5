import { addBookieCommand } from '../commands/bookie-service.js';
import { runProgram } from '../program.js';

await runProgram([addBookieCommand]);
