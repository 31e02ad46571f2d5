import { Option, type Command } from 'commander';
import type { MigrateFlags } from '../geo/migrate.js';
import type { StatusFlags } from '../geo/status.js';
import { addAdminCommand, parseSeconds } from './bookie.js';

const STATUS_HELP = `
Exit status: 0 if a failover now would be exact, 2 if a peer is behind, 3 if that is not known,
4 if some of it is not replicated, and 1 for an error.`;

const MIGRATE_HELP = `
Run it against the cluster that is being left. If it is interrupted, run it again.`;

export function addGeoCommands(program: Command): void {
  const geo = program.command('geo').description('watch geo-replication, and move namespaces between clusters');

  addAdminCommand(geo, 'status', 'show what each peer lacks, and whether a failover now would be exact')
    .argument('[scope]', 'a tenant, tenant/namespace, or a topic (default: the whole region)')
    .option('--peer <cluster>', 'judge only a failover to this one')
    .option('--timeout <seconds>', 'then stop, and count the topics that are left as unknown', parseSeconds, 60)
    .addHelpText('after', STATUS_HELP)
    .action(async (scope: string | undefined, flags: StatusFlags) =>
      (await import('../geo/status.js')).status(scope, flags),
    );

  const notWithAbort = (option: Option): Option => option.conflicts('abort');
  const migrate = addAdminCommand(geo, 'migrate', 'move a tenant or a namespace, and its clients, to another cluster')
    .argument('<scope>', 'a tenant, or tenant/namespace')
    .addHelpText('after', MIGRATE_HELP)
    .action(async (scope: string, flags: MigrateFlags) => (await import('../geo/migrate.js')).migrate(scope, flags));
  for (const option of [
    new Option('--to <cluster>', 'the target, which must be a peer'),
    new Option(
      '--to-service-url <url>',
      "where clients reach the target (default: its cluster record's, else its brokers')",
    ),
    new Option('--to-service-url-tls <url>', 'the same, for clients that use TLS'),
    new Option('--to-admin-url <url>', 'the same, for clients that look topics up over HTTP'),
    new Option('--ack-wait <seconds>', 'for consumers to acknowledge what they hold (default: 10)').argParser(
      parseSeconds,
    ),
    new Option('--leave-behind', 'go on though the target is not to get some of the data'),
    new Option('--dry-run', 'only check the settings and the link'),
    new Option('--copy-only', 'stop before the cut-over, once the target has caught up'),
  ]) {
    migrate.addOption(notWithAbort(option));
  }
  migrate
    .option('--abort', 'give up a migration that has not been cut over')
    .option('--force', 'with --abort: even after the cut-over, for when the target is lost');
}
