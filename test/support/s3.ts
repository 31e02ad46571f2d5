import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { startChild } from './child.js';
import { eventually } from './eventually.js';
import { temporaryFolder } from './folders.js';

const BUCKET = 'geminga-test';
const ENVIRONMENT = {
  AWS_ACCESS_KEY_ID: 'S3RVER',
  AWS_SECRET_ACCESS_KEY: 'S3RVER',
  AWS_REGION: 'us-east-1',
  AWS_EC2_METADATA_DISABLED: 'true',
};

export interface TestS3 {
  /** Such as `http://127.0.0.1:4568`. It takes path-style requests. */
  readonly endpoint: string;
  /** Exists, and is empty. */
  readonly bucket: string;
  /** The AWS_* variables that a client needs. */
  readonly env: typeof ENVIRONMENT;
  stop(): Promise<void>;
}

export async function startS3(): Promise<TestS3> {
  const child = startChild(process.execPath, [
    // s3rver makes its continuation tokens with DES.
    '--openssl-legacy-provider',
    createRequire(import.meta.url).resolve('s3rver/bin/s3rver.js'),
    ...['--directory', temporaryFolder(), '--address', '127.0.0.1', '--port', '0', '--silent'],
    ...['--no-vhost-buckets', '--configure-bucket', BUCKET],
  ]);
  const address = await eventually(() => {
    const printed = /listening on (127\.0\.0\.1:\d+)\n/.exec(child.stdout)?.[1];
    assert(printed, `s3rver is not listening: ${child.stderr}`);
    return printed;
  });
  return {
    endpoint: `http://${address}`,
    bucket: BUCKET,
    env: ENVIRONMENT,
    async stop() {
      await child.stop();
    },
  };
}
