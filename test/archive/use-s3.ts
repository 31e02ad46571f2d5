import { startS3, type TestS3 } from '../support/s3.js';

/** Runs an S3 server for the enclosing suite, with its keys where the SDK looks for them. */
export function useS3() {
  let s3: TestS3;
  let environment: NodeJS.ProcessEnv;
  before(async () => {
    s3 = await startS3();
    environment = process.env;
    process.env = { ...environment, ...s3.env };
  });
  after(async () => {
    process.env = environment;
    await s3.stop();
  });
  return () => s3;
}
