// A bookie in a process of its own. It takes the folders of its metadata and its data, and tells its parent where it is.
import { openRegion, start } from './harness.js';

const [metadataFolder, dataDir = ''] = process.argv.slice(2);
const { id, address } = await start(await openRegion(metadataFolder), dataDir, { entryLogMegabytes: 16 });
process.on('disconnect', () => process.exit());
process.send?.({ id, address });
