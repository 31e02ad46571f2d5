import { fork } from 'node:child_process';
import { once } from 'node:events';

export const SCRAPERS = 10;

export interface Scrapers {
  /** All at once. Resolves to the size of a page, once the last has it. */
  scrape(): Promise<number>;
  stop(): void;
}

/** In a process of their own, so that their work is not timed as another's. */
export async function startScrapers(url: string): Promise<Scrapers> {
  const child = fork(new URL('scraper-process.ts', import.meta.url), [url, String(SCRAPERS)]);
  await once(child, 'message');
  return {
    async scrape(): Promise<number> {
      child.send('scrape');
      const [answer] = (await once(child, 'message')) as [number | string];
      if (typeof answer === 'string') throw new Error(answer);
      return answer;
    },
    stop: child.disconnect.bind(child),
  };
}
