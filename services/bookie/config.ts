import { z } from 'zod';
import { listenerSettings, portSchema } from '../../lib/runtime/config.js';

export const bookieConfigSchema = z.strictObject({
  ...listenerSettings,
  port: portSchema.default(3181).describe('port for brokers and other bookies'),
  dataDir: z.string().min(1).describe("folder for this bookie's data alone; an empty one makes a new bookie"),
  writeCacheMegabytes: z.coerce
    .number()
    .int()
    // Each half must hold the largest block.
    .min(16)
    .max(1024)
    .default(32)
    .describe('memory for blocks not yet in an entry log; writers wait while it is full'),
  entryLogMegabytes: z.coerce
    .number()
    .int()
    .min(1)
    .max(2048)
    .default(256)
    .describe('size at which an entry log is closed'),
});

export type BookieConfig = z.infer<typeof bookieConfigSchema>;
