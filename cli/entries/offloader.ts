import { addOffloaderCommand } from '../commands/offloader-service.js';
import { runProgram } from '../program.js';

await runProgram([addOffloaderCommand]);
