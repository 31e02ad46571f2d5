import { z } from 'zod';
import { listenerSettings, portSchema } from '../../lib/runtime/config.js';

const bucketPrefixSchema = z
  .string()
  .max(200)
  .regex(
    /^\w[\w.-]*(\/\w[\w.-]*)*$/,
    'must be names of letters, digits, dots, hyphens or underscores, joined by slashes',
  );

/** `startOffloader` requires exactly one of `bucket` and `bucketDir`. */
export const offloaderConfigSchema = z.strictObject({
  ...listenerSettings,
  port: portSchema.default(6680).describe("port for the region's brokers"),
  bucket: z
    .string()
    .regex(/^[\w.-]{1,255}$/, "must be a bucket's name, without s3:// or a path")
    .optional()
    .describe('S3 bucket that holds the history'),
  s3Endpoint: z
    .url({ protocol: /^https?$/, error: 'must be an http or https URL' })
    .optional()
    .describe('URL of an S3-compatible server (default: Amazon S3)'),
  s3Region: z.string().min(1).optional().describe("the bucket's S3 region (default: AWS_REGION, else us-east-1)"),
  bucketDir: z.string().min(1).optional().describe('folder that holds the history, in place of a bucket'),
  bucketPrefix: bucketPrefixSchema.default('geminga').describe('what every key in the bucket starts with'),
  prefetchMegabytes: z.coerce.number().int().min(16).default(256).describe('memory for history read from the bucket'),
});

export type OffloaderConfig = z.infer<typeof offloaderConfigSchema>;
