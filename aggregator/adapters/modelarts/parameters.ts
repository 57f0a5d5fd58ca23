import type { FastifyRequest } from 'fastify';
import { invalid, oneOf, quote } from '../../../common/errors.js';
import { queryParameter } from '../../core/route.js';

/** Undefined when it is not given. */
export function countParameter(request: FastifyRequest, name: string, max: number = 2 ** 31 - 1): number | undefined {
  const given = queryParameter(request, name);
  if (given === '') return undefined;
  if (/^\d+$/.test(given) && Number(given) <= max) return Number(given);
  throw invalid(`${name} must be a whole number from 0 to ${max}, not ${quote(given)}`);
}

/** Undefined when it is not given. */
export function choiceParameter<Choice extends string>(
  request: FastifyRequest,
  name: string,
  choices: readonly Choice[],
): Choice | undefined {
  const given = queryParameter(request, name);
  if (given === '') return undefined;
  return choices.find((choice) => choice.toLowerCase() === given.toLowerCase()) ?? oneOf(name, given, choices);
}

/** A test for a Kubernetes label selector: KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B). */
export function parseLabelSelector(selector: string): (labels: Map<string, string>) => boolean {
  if (selector.length > 2048) throw invalid('labelSelector must have at most 2,048 characters');
  const tests = (selector.trim() === '' ? [] : selector.split(/,(?![^(]*\))/)).map((term) => {
    const match = /^(!?)([\w./-]+)(?:\s*(==?|!=)\s*([\w.-]*)|\s+(in|notin)\s*\(([^()]*)\))?$/.exec(term.trim());
    const [, not, key = '', equality, value, membership, list] = match ?? [];
    if (!match || (not && (equality ?? membership))) throw invalid(`labelSelector cannot be read at ${quote(term)}`);
    const values = (value ?? list)?.split(',').map((one) => one.trim());
    const negated = not === '!' || equality === '!=' || membership === 'notin';
    return (labels: Map<string, string>): boolean =>
      negated !== (labels.has(key) && (values?.includes(labels.get(key)!) ?? true));
  });
  return (labels) => tests.every((test) => test(labels));
}
