import path from 'node:path';
import { z } from 'zod';
import { regionNameSchema } from '../../lib/runtime/config.js';
import { SetupError } from '../../lib/runtime/errors.js';
import { formatVersionSchema, readJsonFile } from '../json-file.js';
import { chooseRegions } from '../regions.js';
import type { LocalUpSettings } from '../settings/schemas.js';

const layoutSchema = z.object({
  formatVersion: formatVersionSchema,
  regions: z.array(regionNameSchema),
  brokers: z.number(),
  bookies: z.number(),
  replicators: z.number().default(1),
  /** Each as `east/west=host:port`. */
  via: z.array(z.string()).default([]),
  etcdMembers: z.number().default(1),
  s3Endpoint: z.string().optional(),
  bucket: z.string().optional(),
  /** By region, process and use: `east/broker-1/admin`. */
  ports: z.record(z.string(), z.number()),
});

/** What `up` must remember to bring the same cluster back. */
export type Layout = z.infer<typeof layoutSchema>;

export function layoutFile(dir: string): string {
  return path.join(dir, 'layout.json');
}

export function readLayout(dir: string): Layout | undefined {
  return readJsonFile(layoutFile(dir), layoutSchema);
}

/** What is not asked for stays as before. A cluster may grow, but not leave any of its data behind. */
export function chooseLayout(dir: string, asked: LocalUpSettings, before: Layout | undefined): Layout {
  const count = (name: 'brokers' | 'bookies', fallback: number): number => {
    const chosen = asked[name] ?? before?.[name] ?? fallback;
    if (before && chosen < before[name]) {
      throw new SetupError(`${dir} has ${before[name]} ${name} in each region: --${name} can only grow`);
    }
    return chosen;
  };
  const { etcdMembers = before?.etcdMembers ?? 1 } = asked;
  if (before && etcdMembers !== before.etcdMembers) {
    throw new SetupError(`${dir} was made with --etcd-members ${before.etcdMembers}, which cannot change`);
  }
  const { bucket = before?.bucket, s3Endpoint = before?.s3Endpoint } = asked;
  if (s3Endpoint && !bucket) throw new SetupError('--s3-endpoint needs --bucket');
  if (s3Endpoint && (new URL(s3Endpoint).username || new URL(s3Endpoint).password)) {
    throw new SetupError('--s3-endpoint must hold no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY');
  }
  // The endpoint may change, since an S3 server may come back on another port.
  if (before && bucket !== before.bucket) {
    const place = before.bucket ? `bucket ${before.bucket}` : 'a folder';
    throw new SetupError(`${dir} keeps its history in ${place}: leave out --bucket, or use another --dir`);
  }
  const regions = chooseRegions(dir, asked.regions, before?.regions ?? [], ['east', 'west']);
  const { replicators = before?.replicators ?? 1, via = before?.via ?? [] } = asked;
  for (const proxy of via) {
    const [from = '', to = ''] = proxy.split(/[/=]/);
    if (from === to || !regions.includes(from) || !regions.includes(to)) {
      throw new SetupError(`--via ${proxy} must name two of the regions ${regions.join(', ')}`);
    }
  }
  return {
    formatVersion: 1,
    regions,
    replicators,
    via,
    brokers: count('brokers', 1),
    bookies: count('bookies', 3),
    etcdMembers,
    s3Endpoint,
    bucket,
    ports: { ...before?.ports },
  };
}
