import { checkNamespaceName, checkPlainName, NameError, TopicName } from '../log/names.js';

export const JOB_KINDS = ['functions', 'sources', 'sinks'] as const;
export type JobKind = (typeof JOB_KINDS)[number];

export const JOURNAL_PREFIX = '__job-';
/** Strict, since a journal keeps nothing that is acknowledged, and a user's topic must not pass for one. */
const JOURNAL_NAME = new RegExp(`^${JOURNAL_PREFIX}[\\da-f]{16}-\\d+(-partition-\\d+)?$`);

/** A function, a source or a sink. */
export class JobName {
  /** `tenant/namespace/name`, which is also the default name of its subscription. */
  readonly full: string;
  /** Its key in etcd. */
  readonly path: string;

  constructor(
    readonly kind: JobKind,
    readonly tenant: string,
    readonly namespaceLocal: string,
    readonly local: string,
  ) {
    this.full = `${checkNamespaceName(this.namespace)}/${checkPlainName('job', local)}`;
    this.path = `${this.full}/${kind}`;
  }

  /** From its path, or the name of one of its instances. */
  static parse(path: string): JobName {
    const [tenant = '', namespace = '', local = '', kindText] = path.split('/');
    const kind = JOB_KINDS.find((each) => each === kindText);
    if (!kind) throw new NameError(`${JSON.stringify(path)} names no job`);
    return new JobName(kind, tenant, namespace, local);
  }

  get namespace(): string {
    return `${this.tenant}/${this.namespaceLocal}`;
  }

  instance(index: number): string {
    return `${this.path}/${index}`;
  }

  /** Where an instance keeps its state. Brokers give such a topic policies of its own. */
  journal(life: string, index: number): TopicName {
    return new TopicName(this.tenant, this.namespaceLocal, `${JOURNAL_PREFIX}${life}-${index}`);
  }

  /** What the paths of one life's journals start with. */
  journalPrefix(life: string): string {
    return `${this.namespace}/${JOURNAL_PREFIX}${life}-`;
  }
}

/** Such as `function public/default/count`. */
export function titleOf({ kind, full }: JobName): string {
  return `${kind.slice(0, -1)} ${full}`;
}

/** The subscription of a journal that holds the state. */
export const JOURNAL_SUBSCRIPTION = 'state';

export function isJournal(topic: TopicName): boolean {
  return JOURNAL_NAME.test(topic.local);
}

/** The full name of a topic that a job may read or write. A bare name is in the job's namespace. */
export function ownTopic(job: JobName, text: string): string {
  const topic = TopicName.parse(text.includes('/') ? text : `${job.namespace}/${text}`);
  if (topic.tenant !== job.tenant) throw new NameError(`${topic.full} is not a topic of the tenant ${job.tenant}`);
  if (isJournal(topic)) throw new NameError(`${topic.full} is the journal of a job`);
  if (!topic.isPersistent) throw new NameError(`${topic.full} is not persistent, so it stores nothing`);
  if (topic.partition >= 0) throw new NameError(`${topic.full} is a partition: name ${topic.base.full} instead`);
  return topic.full;
}
