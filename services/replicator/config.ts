import { z } from 'zod';
import { listenerSettings, portSchema, regionNameSchema } from '../../lib/runtime/config.js';

const peerSchema = z
  .string()
  .regex(/^[^=\s]+=\S+:\d{1,5}$/, 'must look like west=host:6670')
  .refine((peer) => regionNameSchema.safeParse(peer.split('=')[0]).success, "must start with a region's name");

export const replicatorConfigSchema = z.strictObject({
  ...listenerSettings,
  port: portSchema.default(6670).describe("port for other regions' replicators"),
  peers: z.array(peerSchema).default([]).describe('the other regions, each as name=host:port of its replicator'),
});

export type ReplicatorConfig = z.infer<typeof replicatorConfigSchema>;
