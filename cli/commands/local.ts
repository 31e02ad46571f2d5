import type { Command } from 'commander';
import { counted } from '../../lib/runtime/counted.js';
import { adminFlagLines, regionTable } from '../greeting.js';
import { addFlags, fromFlags, readSettings } from '../settings/flags.js';
import { localDownSchema, localUpSchema } from '../settings/schemas.js';

export function addLocalCommand(program: Command): void {
  const local = program.command('local').description('run a cluster of separate processes on this machine');

  const up = local.command('up').description('start whatever is not running, and return once all is ready');
  addFlags(up, localUpSchema).action(async () => {
    const settings = readSettings(localUpSchema, fromFlags(up));
    const { file, cluster } = await (await import('../local/up.js')).up(settings);
    console.log([`The cluster is ready. ${file} lists its processes.`, ...regionTable(cluster.regions)].join('\n'));
    if (cluster.security) console.log(adminFlagLines(cluster.security).join('\n'));
  });

  const down = local.command('down').description('stop every process, and keep the data');
  addFlags(down, localDownSchema).action(async () => {
    const { dir } = readSettings(localDownSchema, fromFlags(down));
    const count = await (await import('../local/down.js')).down(dir);
    console.log(`Stopped ${counted(count, 'process', 'processes')}.`);
  });
}
