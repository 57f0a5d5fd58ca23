import { useEffect, useRef, useState } from 'preact/hooks';
import { call, type MethodName, type Request, type Response } from './api.js';
import { type Query, useQuery } from './query.js';
import type { Range } from './range.js';
import { now } from './session.js';

const PAGE_SIZE = 50;
const TYPING_PAUSE_MS = 200;

/** The pages so far, as one answer. */
interface Gathered<Answer> {
  key: string;
  count: number;
  /** Every page is asked for with the first one's range. */
  ends: object;
  answer: Answer;
}

export interface PagedQuery<Answer> extends Query<Answer> {
  /** Asks for the next page. Undefined after the last. */
  more: (() => void) | undefined;
}

/** A list that the aggregator pages. `items` is the field that holds it. A refresh reads the same number of pages anew. */
export function usePages<Name extends MethodName>(
  method: Name,
  items: keyof Response<Name>,
  request: Request<Name>,
  { range, everyMs }: { range?: Range; everyMs?: number } = {},
): PagedQuery<Response<Name>> {
  type Answer = Response<Name> & { nextPageToken: string };
  const key = JSON.stringify([method, request, range?.key]);
  const [wanted, setWanted] = useState({ key, count: 1 });
  const count = wanted.key === key ? wanted.count : 1;
  const last = useRef<Gathered<Answer> | undefined>(undefined);

  const load = async (signal: AbortSignal): Promise<Answer> => {
    let soFar = last.current?.key === key && last.current.count < count ? last.current : undefined;
    const ends = soFar?.ends ?? (range ? endsOf(range) : {});
    while (!soFar || (soFar.count < count && soFar.answer.nextPageToken)) {
      const pageToken: string = soFar?.answer.nextPageToken ?? '';
      const page = (await call(method, { ...request, ...ends, pageSize: PAGE_SIZE, pageToken }, signal)) as Answer;
      const all: unknown[] = [soFar?.answer[items] ?? [], page[items]].flat();
      soFar = { key, ends, count: (soFar?.count ?? 0) + 1, answer: Object.assign(page, { [items]: all }) };
    }
    last.current = { ...soFar, count };
    return soFar.answer;
  };
  const query = useQuery([key, count], load, everyMs);
  const more = (): void => void (query.superseded || setWanted({ key, count: count + 1 }));
  return { ...query, more: query.data?.nextPageToken ? more : undefined };
}

function endsOf(range: Range): object {
  const span = range.at(now());
  return range.fixed ? span : { sinceMs: span.sinceMs };
}

/** What was typed, once the typing pauses, so that the aggregator is not asked at every key. */
export function useTyped(text: string): string {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [text]);
  return settled.trim();
}
