import { titleOf, type JobKind } from '../../lib/jobs/names.js';
import type { JobStatus, LogLine } from '../../lib/jobs/status.js';
import { pause } from '../../lib/runtime/async.js';
import { counted } from '../../lib/runtime/counted.js';
import { SetupError } from '../../lib/runtime/errors.js';
import type { AdminFlags } from '../bookie/flags.js';
import { outwait } from '../bookie/polling.js';
import { indented } from '../exit.js';
import { jobNamed, readJob } from './jobs-api.js';

const POLL_MS = 1000;

interface LogFlags extends AdminFlags {
  readonly instance?: number;
  readonly follow?: boolean;
}

type Line = LogLine & { instance: number };

function textOf({ timeMs, instance, level, text }: Line): string {
  return `${new Date(timeMs).toISOString()} ${instance} ${level} ${indented(text)}`;
}

export async function logs(kind: JobKind, name: string, flags: LogFlags): Promise<void> {
  const job = jobNamed(kind, name);
  const lastLines = new Map<number, number>();
  const printNew = async (): Promise<void> => {
    const { instances } = await readJob<JobStatus>(flags, job, '/status');
    const chosen = instances.filter(({ index }) => index === (flags.instance ?? index));
    if (chosen.length === 0) {
      throw new SetupError(`the ${titleOf(job)} has ${counted(instances.length, 'instance')}, numbered from 0`);
    }
    const answers = chosen.map(async ({ index: instance }) => {
      const query = `instance=${instance}&after=${lastLines.get(instance) ?? 0}`;
      return (await readJob<LogLine[]>(flags, job, `/logs?${query}`)).map((line): Line => ({ instance, ...line }));
    });
    for (const line of (await Promise.all(answers)).flat().sort((left, right) => left.timeMs - right.timeMs)) {
      lastLines.set(line.instance, Math.max(line.line, lastLines.get(line.instance) ?? 0));
      console.log(flags.json ? JSON.stringify(line) : textOf(line));
    }
  };
  await printNew();
  // Once a reader such as `head` has gone, standard output is no longer writable.
  while (flags.follow && process.stdout.writable) {
    await pause(POLL_MS);
    await outwait(printNew);
  }
}
