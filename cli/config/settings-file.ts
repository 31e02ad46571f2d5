import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { BadValueError } from '../../lib/config/catalog.js';
import { pause } from '../../lib/runtime/async.js';
import { messageOf, SetupError } from '../../lib/runtime/errors.js';
import { cannotRead, readYaml } from '../settings/yaml-file.js';

const POLL_MS = 1000;
const FILE_BYTES_MAX = 1 << 20;

/** The file's bytes, or why there are none. */
type Sight = Buffer | SetupError;

export interface FileListener {
  /** If it throws, the file is refused. */
  take(content: unknown): void;
  refuse(cause: string): void;
}

/** By its path each time, so that a rename, or a swap of links above it, is seen like any other change. */
async function look(path: string): Promise<Sight> {
  try {
    const bytes = await buffer(createReadStream(path, { end: FILE_BYTES_MAX }));
    return bytes.length > FILE_BYTES_MAX ? cannotRead(path, 'it is over 1 MiB') : bytes;
  } catch (error) {
    return cannotRead(path, error);
  }
}

function isSame(one: Sight, other: Sight): boolean {
  if (one instanceof Error || other instanceof Error) return String(one) === String(other);
  return one.equals(other);
}

/** A node's YAML file, as it changes. */
export class SettingsFile {
  #seen: Sight;
  #judged: Sight;
  #looking = Promise.resolve();

  private constructor(
    readonly path: string,
    /** At the start. */
    readonly content: unknown,
    bytes: Buffer,
  ) {
    this.#seen = this.#judged = bytes;
  }

  static async open(path: string): Promise<SettingsFile> {
    const sight = await look(path);
    if (sight instanceof Error) throw sight;
    return new SettingsFile(path, readYaml(path, sight).content, sight);
  }

  /** For as long as the process runs. A pipe can be read only once. */
  async watch(listener: FileListener): Promise<void> {
    const isPipe = await stat(this.path).then(
      (found) => !found.isFile(),
      () => false,
    );
    if (isPipe) return;
    process.on('SIGHUP', () => void this.reload(listener));
    const keepPolling = async (): Promise<never> => {
      for (;;) await pause(POLL_MS).then(() => this.poll(listener));
    };
    void keepPolling();
  }

  /** A change counts once two polls in a row have seen it, since a writer may be halfway. */
  poll(listener: FileListener): Promise<void> {
    return this.#look(listener, (sight) => isSame(sight, this.#seen) && !isSame(sight, this.#judged));
  }

  /** For when the writer says that it is done. */
  reload(listener: FileListener): Promise<void> {
    return this.#look(listener, () => true);
  }

  #look(listener: FileListener, isDue: (sight: Sight) => boolean): Promise<void> {
    return (this.#looking = this.#looking.then(async () => {
      const sight = await look(this.path);
      if (isDue(sight)) this.#judge(sight, listener);
      this.#seen = sight;
    }));
  }

  #judge(sight: Sight, listener: FileListener): void {
    this.#judged = sight;
    try {
      if (sight instanceof Error) throw sight;
      const { content } = readYaml(this.path, sight);
      if (content === null) throw new SetupError(`${this.path} is empty: write {} for a file with no settings`);
      listener.take(content);
    } catch (error) {
      // The value may be a secret that was put in the wrong place.
      listener.refuse(
        error instanceof BadValueError ? `bad value for ${error.source}: ${error.reason}` : messageOf(error),
      );
    }
  }
}
