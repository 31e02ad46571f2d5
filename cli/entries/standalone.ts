import { addStandaloneCommand } from '../commands/standalone.js';
import { runProgram } from '../program.js';

await runProgram([addStandaloneCommand]);
