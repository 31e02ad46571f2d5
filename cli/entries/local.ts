import { addLocalCommand } from '../commands/local.js';
import { runProgram } from '../program.js';

await runProgram([addLocalCommand]);
