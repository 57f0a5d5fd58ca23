const TYPING_HINTS: [pattern: RegExp, hint: string][] = [
  [/^```/m, 'it holds a Markdown fence; remove the lines of ```'],
  [/^[ \t]*\/[/*]/m, 'it holds a // or /* comment; comments start with #'],
  [/[\u201c\u201d\u2018\u2019]/, 'it holds curly quotes; use straight ones'],
  [/\u00a0/, 'it holds no-break spaces; use ordinary ones'],
  [/^ *\t+[\w-]/m, 'it is indented with tabs; YAML needs spaces'],
];

/** The likely cause, in brackets, when text that was pasted or typed by hand cannot be read. */
export function typingHint(source: string): string {
  const [, hint] = TYPING_HINTS.find(([pattern]) => pattern.test(source)) ?? [];
  return hint ? ` (${hint})` : '';
}
