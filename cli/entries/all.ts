import { addAdminNouns } from '../commands/admin.js';
import { addBookieCommand } from '../commands/bookie-service.js';
import { addBrokerCommand } from '../commands/broker-service.js';
import { addCertsCommands } from '../commands/certs.js';
import { addConfigCommands } from '../commands/config.js';
import { addConsumeCommand } from '../commands/consume.js';
import { addDoctorCommand } from '../commands/doctor.js';
import { addGeoCommands } from '../commands/geo.js';
import { addJobCommands } from '../commands/jobs.js';
import { addLocalCommand } from '../commands/local.js';
import { addMetadataCommand } from '../commands/metadata.js';
import { addNodeCommands } from '../commands/node.js';
import { addOffloadCommands } from '../commands/offload.js';
import { addOffloaderCommand } from '../commands/offloader-service.js';
import { addProduceCommand } from '../commands/produce.js';
import { addReplayCommand } from '../commands/replay.js';
import { addReplicatorCommand } from '../commands/replicator-service.js';
import { addRestoreCommand } from '../commands/restore.js';
import { addStandaloneCommand } from '../commands/standalone.js';
import { addTokensCommand } from '../commands/tokens.js';
import { addTraceCommand } from '../commands/trace.js';
import { addWorkerCommand } from '../commands/worker-service.js';
import { runProgram } from '../program.js';

// These modules only declare flags. Each action imports what it runs, so that no command loads another's libraries.
await runProgram([
  addStandaloneCommand,
  addLocalCommand,
  addProduceCommand,
  addConsumeCommand,
  addReplayCommand,
  addJobCommands,
  addAdminNouns,
  addDoctorCommand,
  addTraceCommand,
  addConfigCommands,
  addBrokerCommand,
  addBookieCommand,
  addReplicatorCommand,
  addOffloaderCommand,
  addWorkerCommand,
  addNodeCommands,
  addMetadataCommand,
  addCertsCommands,
  addRestoreCommand,
  addGeoCommands,
  addOffloadCommands,
  addTokensCommand,
]);
