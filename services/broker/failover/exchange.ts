import type { IdsAnswer } from '../../../proto/generated/geminga/IdsAnswer.js';
import type { IdsNote } from '../../../proto/generated/geminga/IdsNote.js';
import { regionTag } from '../../../lib/metadata/stamps.js';
import type { Feed } from '../replication/feed.js';
import type { Topic } from '../topic/topic.js';
import type { Servings } from './servings.js';
import { trailFromRecord, type Trail, type Trails } from './trails.js';

/** How long news waits for an update or a reply that would go anyway. */
const TELL_AFTER_MS = 200;
/** Unanswered, of one peer. Each offset counts as one. */
const QUESTIONS_MAX = 20_000;
/** Of starts, and of questions. */
const ITEMS_A_NOTE_MAX = 1000;

export interface Answer {
  /** The highest that the peer has shown the subscription. */
  readonly shownStamp: number;
  /** The peer does not know what it showed before this time. */
  readonly bornAtMs: number;
  /** Exact at the offsets. */
  readonly trail: Trail;
}

export interface Question {
  readonly subscription?: string;
  readonly offsets?: readonly number[];
  readonly onAnswer: (answer: Answer) => void;
  /** The peer is back, and has told its marks. Its entries may come before its answer does. */
  readonly onReturn?: () => void;
}

/** What one peer has been told and asked. */
interface Talk {
  toldOffset: number;
  toldStamp: number;
  isFirst: boolean;
  readonly untoldStarts: Set<string>;
  readonly questions: Map<number, Question>;
  /** The numbers of the questions that this session has yet to send. */
  readonly unsent: Set<number>;
  questionsWeight: number;
}

const weightOf = ({ offsets }: Question): number => offsets?.length ?? 1;

/** If it cannot be, the next session sends what is due. */
function sendNow(feed: Feed): void {
  feed.ask().catch(() => undefined);
}

/** Keeps the peers up to date on this region's marks, and puts questions to them. */
export class Exchange {
  readonly #talks = new Map<string, Talk>();
  #nextNumber = 1;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly topic: Topic,
    private readonly trails: Trails,
    private readonly servings: Servings,
  ) {}

  get hasNews(): boolean {
    return this.#timer !== undefined;
  }

  feedTo(tag: number): Feed | undefined {
    return this.topic.feeds.all.find(({ peer }) => regionTag(peer) === tag);
  }

  /** It is asked until it is answered or withdrawn, unless too many wait. Returns what withdraws it. */
  ask(feed: Feed, question: Question): () => void {
    const talk = this.#talkWith(feed.peer);
    const number = this.#nextNumber++;
    if (talk.questionsWeight + weightOf(question) <= QUESTIONS_MAX) {
      talk.questions.set(number, question);
      talk.unsent.add(number);
      talk.questionsWeight += weightOf(question);
      sendNow(feed);
    }
    return () => this.#take(talk, number);
  }

  answerWithin(patienceMs: number, feed: Feed, about: Omit<Question, 'onAnswer'>): Promise<Answer | undefined> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => {
        withdraw();
        resolve(undefined);
      }, patienceMs);
      const onAnswer = (answer: Answer): void => {
        clearTimeout(timer);
        resolve(answer);
      };
      const withdraw = this.ask(feed, { ...about, onAnswer });
    });
  }

  /** For when the log has grown, or a higher stamp has been shown. */
  tellSoon(): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      for (const feed of this.topic.feeds.all) if (this.#isBehind(this.#talkWith(feed.peer))) sendNow(feed);
    }, TELL_AFTER_MS);
  }

  tellStart(subscription: string): void {
    for (const feed of this.topic.feeds.all) {
      this.#talkWith(feed.peer).untoldStarts.add(subscription);
      sendNow(feed);
    }
  }

  onSession(peer: string): void {
    const talk = this.#talkWith(peer);
    talk.isFirst = true;
    for (const number of talk.questions.keys()) talk.unsent.add(number);
  }

  noteForUpdate(feed: Feed): IdsNote | undefined {
    const talk = this.#talkWith(feed.peer);
    const { isFirst, untoldStarts, unsent, questions } = talk;
    if (isFirst) {
      talk.toldOffset = talk.toldStamp = 0;
      for (const name of this.topic.cursors.state.ids?.servings.keys() ?? []) untoldStarts.add(name);
    }
    if (!this.#isBehind(talk) && untoldStarts.size + unsent.size === 0) return undefined;
    const note = { ...this.#newsFor(talk), isFirst };
    for (const name of untoldStarts) {
      if (note.starts.length >= ITEMS_A_NOTE_MAX) break;
      untoldStarts.delete(name);
      const served = this.servings.startOf(name);
      // The peer forgets a start along with the cursor, so it would keep for ever one whose cursor it is not sent.
      if (served && this.topic.cursors.get(name) && this.topic.isReplicated(name)) note.starts.push(served);
    }
    for (const number of unsent) {
      if (note.questions.length >= ITEMS_A_NOTE_MAX) break;
      unsent.delete(number);
      const { subscription = '', offsets = [] } = questions.get(number) ?? {};
      note.questions.push({ number, subscription, offsets: [...offsets] });
    }
    talk.isFirst = false;
    if (untoldStarts.size + unsent.size > 0) feed.nudge();
    return note;
  }

  /** It describes the entries that the update has brought, so two regions need no updates just for that. */
  noteForReply(peer: string): IdsNote | undefined {
    const talk = this.#talkWith(peer);
    return this.#isBehind(talk) ? this.#newsFor(talk) : undefined;
  }

  async noteWithAnswers(peer: string, { questions }: IdsNote): Promise<IdsNote> {
    // A broker that has lost the topic unawares would not know what the new owner has shown.
    if (questions.some(({ subscription }) => subscription !== '')) await this.topic.cursors.confirmOwnership();
    const { bornAtMs } = this.topic.tenure.region;
    const answers: IdsAnswer[] = [];
    for (const { number, subscription, offsets } of questions) {
      const shownStamp = this.servings.shownStamp(subscription);
      answers.push({ number, shownStamp, bornAtMs, trail: await this.trails.describe(offsets) });
    }
    return { ...this.#newsFor(this.#talkWith(peer)), answers };
  }

  /** For that of an update or of a reply. */
  onNote(peer: string, { trail, starts, isFirst, answers }: IdsNote): void {
    const talk = this.#talkWith(peer);
    if (trail) this.trails.hear(trail);
    for (const served of starts) this.servings.hear(served);
    if (isFirst) {
      talk.toldOffset = talk.toldStamp = 0;
      for (const question of talk.questions.values()) question.onReturn?.();
    }
    for (const { number, shownStamp, bornAtMs, trail: around } of answers) {
      if (around)
        this.#take(talk, number)?.onAnswer({ shownStamp, bornAtMs, trail: trailFromRecord(around, Infinity) });
    }
  }

  close(): void {
    clearTimeout(this.#timer);
  }

  #isBehind({ toldOffset, toldStamp }: Talk): boolean {
    return toldOffset < this.topic.reader.endOffset || toldStamp < this.trails.highestShown;
  }

  #newsFor(talk: Talk): IdsNote {
    const trail = this.trails.tell(talk.toldOffset);
    talk.toldOffset = this.topic.reader.endOffset;
    talk.toldStamp = trail.highestStamp;
    return { trail, starts: [], isFirst: false, questions: [], answers: [] };
  }

  #take(talk: Talk, number: number): Question | undefined {
    const question = talk.questions.get(number);
    talk.questions.delete(number);
    talk.unsent.delete(number);
    if (question) talk.questionsWeight -= weightOf(question);
    return question;
  }

  #talkWith(peer: string): Talk {
    let talk = this.#talks.get(peer);
    if (talk) return talk;
    talk = {
      toldOffset: 0,
      toldStamp: 0,
      isFirst: true,
      untoldStarts: new Set(),
      questions: new Map(),
      unsent: new Set(),
      questionsWeight: 0,
    };
    this.#talks.set(peer, talk);
    return talk;
  }
}
