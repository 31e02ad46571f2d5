import { Command } from 'commander';
import { DESCRIPTION, VERSION } from '../lib/runtime/version.js';
import { exitWithError, oneLine } from './exit.js';

/** Runs this process's command line, which may name any of the commands that are added. */
export async function runProgram(commandAdders: readonly ((program: Command) => void)[]): Promise<void> {
  const program = new Command('geminga')
    .description(DESCRIPTION)
    .version(VERSION)
    .enablePositionalOptions()
    .configureOutput({
      outputError(message, write) {
        write(`${oneLine(message)}\n`);
      },
    });
  for (const add of commandAdders) add(program);
  await program.parseAsync().catch(exitWithError);
}
