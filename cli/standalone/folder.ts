import path from 'node:path';
import { z } from 'zod';
import { regionNameSchema } from '../../lib/runtime/config.js';
import { formatVersionSchema, readJsonFile, writeJsonFile } from '../json-file.js';

const recordSchema = z.object({ formatVersion: formatVersionSchema, regions: z.array(regionNameSchema) });
const recordFile = (dir: string): string => path.join(dir, 'standalone.json');

export const regionFolder = (dir: string, region: string): string => path.join(dir, 'regions', region);
export const metadataFolder = (dir: string, region: string): string => path.join(regionFolder(dir, region), 'metadata');
export const bookieFolder = (dir: string, region: string): string => path.join(regionFolder(dir, region), 'bookie');

/** None, if no standalone has run in the folder. */
export function readRegions(dir: string): string[] {
  return readJsonFile(recordFile(dir), recordSchema)?.regions ?? [];
}

export function writeRegions(dir: string, regions: string[]): void {
  writeJsonFile(recordFile(dir), { formatVersion: 1, regions });
}
