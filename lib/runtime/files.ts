import { mkdir, open } from 'node:fs/promises';
import path from 'node:path';

export async function syncPath(fileOrFolder: string): Promise<void> {
  const handle = await open(fileOrFolder, 'r');
  await handle.sync().finally(() => handle.close());
}

/** Makes the folder and its missing parents, all durably. Takes an absolute path. */
export async function makeFolder(folder: string): Promise<void> {
  const firstMade = await mkdir(folder, { recursive: true });
  for (let made = folder; firstMade && made.length >= firstMade.length; made = path.dirname(made)) {
    await syncPath(path.dirname(made));
  }
}
