import { PoolstatError } from '../../../common/errors.js';

/** The way to a value: keys and list positions. */
export type Path = readonly (string | number)[];

export interface Finding {
  path: Path;
  message: string;
}

/** A gRPC status has little room. */
const MAX_ERRORS_SHOWN = 15;

export function formatPath(path: Path): string {
  return path.map((step, at) => (typeof step === 'number' ? `[${step}]` : at === 0 ? step : `.${step}`)).join('');
}

/** Definitions were refused. An API with error codes of its own reads them from `findings`. */
export class DefinitionError extends PoolstatError {
  constructor(
    message: string,
    readonly findings: Finding[],
  ) {
    super('invalid', message);
  }
}

/** Collects what is wrong with some definitions, so that one answer names it all. */
export class Findings {
  private readonly errors: Finding[] = [];
  private readonly warned: Finding[] = [];
  /** A vendor's response may hold fields that are newer than we are. In a typed file, an unknown key is a slip. */
  unknownKeys: 'error' | 'warn' = 'error';

  /** `locate` gives the place of a path in its source, such as "groups.yaml, line 3". */
  constructor(private readonly locate: (path: Path) => string = () => '') {}

  error(path: Path, message: string): void {
    this.errors.push({ path, message });
  }

  warn(path: Path, message: string): void {
    this.warned.push({ path, message });
  }

  /** For work that may be done again, and must not then say everything twice. */
  copy(): Findings {
    const copy = new Findings(this.locate);
    for (const { path, message } of this.errors) copy.error(path, message);
    for (const { path, message } of this.warned) copy.warn(path, message);
    return copy;
  }

  warnings(): string[] {
    return this.warned.map((finding) => this.describe(finding));
  }

  throwIfErrors(): void {
    const { errors } = this;
    if (errors.length === 0) return;
    const lines = errors.slice(0, MAX_ERRORS_SHOWN).map((finding) => this.describe(finding));
    if (errors.length > lines.length) lines.push(`and ${errors.length - lines.length} more`);
    if (errors.length > 1) lines.unshift(`${errors.length} errors, so nothing was changed:`);
    throw new DefinitionError(lines.join('\n'), errors);
  }

  private describe({ path, message }: Finding): string {
    return [this.locate(path), formatPath(path), message].filter(Boolean).join(': ');
  }
}
