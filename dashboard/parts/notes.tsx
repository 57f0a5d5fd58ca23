import type { JSX } from 'preact';
import { sentence } from '../format.js';

/** What the aggregator says of the figures beside it. */
export function Notes({ notes = [] }: { notes: string[] | undefined }): JSX.Element {
  return (
    <>
      {notes.map((note) => (
        <p key={note} class="note">
          {sentence(note)}.
        </p>
      ))}
    </>
  );
}
