import { hash, randomUUID } from 'node:crypto';
import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  HeadObjectCommand,
  PutObjectCommand,
  UploadPartCommand,
  type CompletedPart,
  type CreateMultipartUploadRequest,
  type StorageClass,
} from '@aws-sdk/client-s3';
import type { BucketWriteConfig } from './bucket-settings.js';
import { SEGMENT_SUFFIX } from './keys.js';
import { PATIENCE_MS, type S3Connection } from './s3-connection.js';
import { nameOf, required, statusOf } from './s3-errors.js';
import { ObjectError, type ObjectContent } from './store.js';

/** S3 takes 10,000 parts of at least 5 MiB. Some servers also want all but the last to be of one size. */
export const PART_BYTES = 8 << 20;
const PARALLEL_PARTS = 2;
const COMPLETION_PATIENCE_MS = 60_000;
/** Names the put that made an object. An ETag cannot, since with encryption it is no hash of the content. */
const PUT_ID = 'geminga-put';
/** What servers call a header that they do not know. */
const UNKNOWN_HEADER = new Set(['NotImplemented', 'InvalidArgument', 'InvalidRequest']);

interface Put {
  readonly key: string;
  readonly id: string;
  readonly overwrite: boolean;
}

/** The condition is the value of If-None-Match. */
type Write = (condition?: '*') => Promise<unknown>;

/** By the last try, this allows for a link as slow as 100 kB/s. */
const patienceMsFor = (bytes: Buffer): number => PATIENCE_MS + bytes.length / 400;

/** A bucket with Object Lock takes no write without a checksum. */
const withChecksum = (bytes: Buffer): { Body: Buffer; ContentMD5: string } => ({
  Body: bytes,
  ContentMD5: hash('md5', bytes, 'base64'),
});

/** Every part is PART_BYTES long but the last, which is shorter and may be empty. */
async function* intoParts(content: ObjectContent): AsyncGenerator<Buffer, void> {
  let held: Buffer[] = [];
  let heldBytes = 0;
  for await (let bytes of content) {
    while (heldBytes + bytes.length >= PART_BYTES) {
      const part = Buffer.concat([...held, bytes], PART_BYTES);
      bytes = bytes.subarray(PART_BYTES - heldBytes);
      held = [];
      heldBytes = 0;
      yield part;
    }
    held.push(Buffer.from(bytes));
    heldBytes += bytes.length;
  }
  yield Buffer.concat(held);
}

export class S3Writer {
  #takesConditions = true;

  constructor(
    private readonly s3: S3Connection,
    private readonly settings: BucketWriteConfig,
  ) {}

  async put(key: string, content: ObjectContent, overwrite: boolean): Promise<void> {
    const put = { key, id: randomUUID(), overwrite };
    let uploadId: string | undefined;
    const parts: Promise<CompletedPart>[] = [];
    try {
      for await (const part of intoParts(content)) {
        if (uploadId === undefined && part.length < PART_BYTES) {
          await this.#putWhole(put, part);
          return;
        }
        uploadId ??= await this.#begin(put);
        if (part.length > 0) parts.push(this.#sendPart(key, uploadId, parts.length + 1, part));
        await parts.at(-PARALLEL_PARTS);
      }
      await this.#complete(put, uploadId, await Promise.all(parts));
    } catch (error) {
      // A part that is still on its way would outlive the abort.
      await Promise.allSettled(parts);
      if (uploadId !== undefined) await this.#abandon(key, uploadId);
      throw error;
    }
  }

  /** Has the server judge the settings, if there are any, by an upload that stores nothing. */
  async trySettings(folder: string): Promise<void> {
    if (!(this.settings.s3StorageClass ?? this.settings.s3Encryption)) return;
    const key = `${folder}-trial${SEGMENT_SUFFIX}`;
    await this.#abandon(key, await this.#begin({ key, id: randomUUID(), overwrite: false }));
  }

  async abort(key: string, uploadId: string, until?: AbortSignal): Promise<void> {
    const input = { Bucket: this.s3.bucket, Key: key, UploadId: uploadId };
    try {
      await this.s3.send(
        key,
        PATIENCE_MS,
        (client, options) => client.send(new AbortMultipartUploadCommand(input), options),
        until,
      );
    } catch (error) {
      if (nameOf(error) !== 'NoSuchUpload') throw error;
    }
  }

  /** Tries even while the store closes. What it leaves, `listUploads` shows. */
  async #abandon(key: string, uploadId: string): Promise<void> {
    await this.abort(key, uploadId, AbortSignal.timeout(PATIENCE_MS)).catch(() => undefined);
  }

  #newObject({ key, id }: Put): CreateMultipartUploadRequest {
    const { s3StorageClass, s3Encryption, s3KmsKeyId } = this.settings;
    return {
      Bucket: this.s3.bucket,
      Key: key,
      Metadata: { [PUT_ID]: id },
      // The other objects are small or soon replaced, and colder classes bill for 128 KB and 30 days at the least.
      StorageClass: key.endsWith(SEGMENT_SUFFIX) ? (s3StorageClass as StorageClass | undefined) : undefined,
      ServerSideEncryption: s3Encryption,
      SSEKMSKeyId: s3KmsKeyId,
    };
  }

  #putWhole(put: Put, bytes: Buffer): Promise<void> {
    const input = { ...this.#newObject(put), ...withChecksum(bytes) };
    return this.#create(put, (condition) =>
      this.s3.send(put.key, patienceMsFor(bytes), (client, options) =>
        client.send(new PutObjectCommand({ ...input, IfNoneMatch: condition }), options),
      ),
    );
  }

  #begin(put: Put): Promise<string> {
    return this.s3.send(put.key, PATIENCE_MS, async (client, options) => {
      const reply = await client.send(new CreateMultipartUploadCommand(this.#newObject(put)), options);
      return required(reply.UploadId, "the upload's id");
    });
  }

  #sendPart(key: string, uploadId: string, number: number, bytes: Buffer): Promise<CompletedPart> {
    const input = { Bucket: this.s3.bucket, Key: key, UploadId: uploadId, PartNumber: number, ...withChecksum(bytes) };
    const sent = this.s3.send(key, patienceMsFor(bytes), async (client, options) => ({
      PartNumber: number,
      ETag: required((await client.send(new UploadPartCommand(input), options)).ETag, 'an ETag'),
    }));
    // It may fail before its turn to be awaited.
    sent.catch(() => undefined);
    return sent;
  }

  #complete(put: Put, uploadId: string | undefined, parts: CompletedPart[]): Promise<void> {
    const input = { Bucket: this.s3.bucket, Key: put.key, UploadId: uploadId, MultipartUpload: { Parts: parts } };
    return this.#create(put, (condition) =>
      this.s3.send(put.key, COMPLETION_PATIENCE_MS, async (client, options) => {
        const command = new CompleteMultipartUploadCommand({ ...input, IfNoneMatch: condition });
        required((await client.send(command, options)).ETag, 'an ETag');
      }),
    );
  }

  /** Runs the request that makes the object appear. */
  async #create({ key, id, overwrite }: Put, write: Write): Promise<void> {
    try {
      await (this.#takesConditions && !overwrite ? this.#writeIfFree(write) : write());
    } catch (error) {
      if (statusOf(error) === undefined) throw error;
      // If a try was applied and its reply lost, the next finds the key taken or the upload gone.
      const maker = await this.#makerOf(key).catch(() => {
        throw error;
      });
      if (maker === id) return;
      throw statusOf(error) === 412 ? new ObjectError('taken', key, `it is already in ${this.s3.description}`) : error;
    }
  }

  async #writeIfFree(write: Write): Promise<void> {
    try {
      await write('*');
    } catch (error) {
      if (statusOf(error) !== 501 && !UNKNOWN_HEADER.has(nameOf(error))) throw error;
      await write();
      this.#takesConditions = false;
    }
  }

  async #makerOf(key: string): Promise<string | undefined> {
    const input = { Bucket: this.s3.bucket, Key: key };
    const head = await this.s3.send(key, PATIENCE_MS, (client, options) =>
      client.send(new HeadObjectCommand(input), options),
    );
    return head.Metadata?.[PUT_ID];
  }
}
