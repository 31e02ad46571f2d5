import { addBrokerCommand } from '../commands/broker-service.js';
import { runProgram } from '../program.js';

await runProgram([addBrokerCommand]);
