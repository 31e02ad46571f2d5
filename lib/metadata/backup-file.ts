import { randomUUID } from 'node:crypto';
import { open, rename, rm, type FileHandle } from 'node:fs/promises';
import path from 'node:path';
import { crc32c } from '@node-rs/crc32';
import type { BackupFrame } from '../../proto/generated/geminga/BackupFrame.js';
import type { RegionRecord } from '../../proto/generated/geminga/RegionRecord.js';
import { records } from '../../proto/records.js';
import { messageOf, SetupError } from '../runtime/errors.js';
import { syncPath } from '../runtime/files.js';

/*
 * The magic line and a u32 format version, then frames. Numbers are little-endian.
 *
 *    0  u32  size of the body
 *    4  u32  CRC32C of this body and all those before it, so that no frame can be left out or moved
 *    8       body: a BackupFrame
 */
const MAGIC = Buffer.from('Geminga metadata backup\n');
const FORMAT_VERSION = 1;
const FRAMES_AT = MAGIC.length + 4;
const FRAME_HEADER_BYTES = 8;
const FRAME_BYTES_MAX = 64 << 20;

export type BackupPair = BackupFrame['pairs'][number];
export type BackupHeader = NonNullable<BackupFrame['header']> & { readonly record: RegionRecord };

/** The file appears whole and durable, or stays as it was. */
export async function writeBackupFile(
  file: string,
  frames: AsyncIterable<Partial<Pick<BackupFrame, 'header' | 'pairs'>>>,
): Promise<void> {
  const draft = `${file}.${randomUUID().slice(0, 8)}.tmp`;
  const handle = await open(draft, 'wx', 0o600).catch((error: unknown) => {
    throw new SetupError(`cannot write ${file}: ${messageOf(error)}`);
  });
  let checksum = 0;
  const append = async (frame: Partial<BackupFrame>): Promise<void> => {
    const body = records.BackupFrame.serialize(frame);
    const header = Buffer.alloc(FRAME_HEADER_BYTES);
    header.writeUInt32LE(body.length, 0);
    header.writeUInt32LE((checksum = crc32c(body, checksum)), 4);
    await handle.appendFile(Buffer.concat([header, body]));
  };
  try {
    const start = Buffer.concat([MAGIC], FRAMES_AT);
    start.writeUInt32LE(FORMAT_VERSION, MAGIC.length);
    await handle.appendFile(start);
    for await (const frame of frames) await append(frame);
    await append({ isLast: true });
    await handle.sync();
    await rename(draft, file);
    await syncPath(path.dirname(file));
  } finally {
    await handle.close();
    await rm(draft, { force: true });
  }
}

/** Holds the file open, so that each pass reads the same one. */
export class BackupFile {
  private constructor(
    private readonly file: string,
    private readonly handle: FileHandle,
  ) {}

  static async read<Result>(file: string, use: (backup: BackupFile) => Promise<Result>): Promise<Result> {
    const handle = await open(file, 'r').catch((error: unknown) => {
      throw new SetupError(`cannot read ${file}: ${messageOf(error)}`);
    });
    try {
      return await use(new BackupFile(file, handle));
    } finally {
      await handle.close();
    }
  }

  async header(): Promise<BackupHeader> {
    const first = await this.#frames().next();
    const header = first.done ? undefined : first.value.header;
    if (!header?.record) throw new SetupError(`${this.file} is damaged: it has no header`);
    return { ...header, record: header.record };
  }

  /** Ends only if the whole file is sound. */
  async *pairs(): AsyncGenerator<BackupPair> {
    for await (const { pairs } of this.#frames()) yield* pairs;
  }

  async *#frames(): AsyncGenerator<BackupFrame> {
    await this.#checkStart();
    for (let at = FRAMES_AT, checksum = 0; ;) {
      const header = await this.#readAll(at, FRAME_HEADER_BYTES);
      const sizeBytes = header.readUInt32LE(0);
      const body = sizeBytes <= FRAME_BYTES_MAX && (await this.#readAll(at + FRAME_HEADER_BYTES, sizeBytes));
      if (!body || (checksum = crc32c(body, checksum)) !== header.readUInt32LE(4)) {
        throw new SetupError(`${this.file} is damaged: the frame at byte ${at} fails its checksum`);
      }
      at += FRAME_HEADER_BYTES + sizeBytes;
      const frame = records.BackupFrame.deserialize(body);
      if (!frame.isLast) yield frame;
      else if ((await this.#read(at, 1)).length === 0) return;
      else throw new SetupError(`${this.file} is damaged: something follows its end, at byte ${at}`);
    }
  }

  async #checkStart(): Promise<void> {
    const magic = await this.#read(0, MAGIC.length);
    if (!magic.equals(MAGIC.subarray(0, magic.length))) {
      throw new SetupError(`${this.file} is not a backup of Geminga's metadata`);
    }
    const version = (await this.#readAll(0, FRAMES_AT)).readUInt32LE(MAGIC.length);
    if (version !== FORMAT_VERSION) throw new SetupError(`${this.file} has backup format ${version}: upgrade Geminga`);
  }

  async #readAll(at: number, sizeBytes: number): Promise<Buffer> {
    const bytes = await this.#read(at, sizeBytes);
    if (bytes.length === sizeBytes) return bytes;
    throw new SetupError(`${this.file} is cut short: it ends at byte ${at + bytes.length}, before its last frame`);
  }

  async #read(at: number, sizeBytes: number): Promise<Buffer> {
    try {
      const { buffer, bytesRead } = await this.handle.read(Buffer.allocUnsafe(sizeBytes), 0, sizeBytes, at);
      return buffer.subarray(0, bytesRead);
    } catch (error) {
      throw new SetupError(`cannot read ${this.file}: ${messageOf(error)}`);
    }
  }
}
