import type { FastifyRequest } from 'fastify';
import { messageOf } from '../../../common/errors.js';
import { Findings } from '../../features/groups/findings.js';
import type { Reader } from '../../features/groups/readers.js';
import { headerOf, type Parameter, type SignedRequest, toSignedRequest } from '../signing.js';
import { malformed, missing } from './errors.js';

export const ACS3 = 'ACS3-HMAC-SHA256';

/** One call, with its parameters from the query and a form body alike. */
export class VendorRequest {
  readonly http: SignedRequest;
  readonly parameters: Parameter[];

  constructor(request: FastifyRequest) {
    this.http = toSignedRequest(request);
    const isForm = /^application\/x-www-form-urlencoded/i.test(headerOf(this.http, 'content-type'));
    this.parameters = [...this.http.query, ...(isForm ? new URLSearchParams(this.http.body.toString()) : [])];
  }

  /** "acs3" signs headers; "rpc" is signature 1.0, which signs parameters only. */
  get scheme(): 'acs3' | 'rpc' | undefined {
    if (headerOf(this.http, 'authorization').startsWith(ACS3)) return 'acs3';
    return this.has('Signature') || this.has('AccessKeyId') ? 'rpc' : undefined;
  }

  /** The action or the version, from where the request's signature covers it. */
  routing(name: 'Action' | 'Version'): string | undefined {
    const header = headerOf(this.http, `x-acs-${name.toLowerCase()}`) || undefined;
    return this.scheme === 'acs3'
      ? header
      : this.scheme === 'rpc'
        ? this.optional(name)
        : (this.optional(name) ?? header);
  }

  has(name: string): boolean {
    return this.parameters.some(([given]) => given === name);
  }

  /** Undefined when it is absent or empty. */
  optional(name: string): string | undefined {
    const values = this.parameters.filter(([given]) => given === name);
    if (values.length > 1) throw malformed(name, `${name} is given more than once`);
    return values[0]?.[1] || undefined;
  }

  required(name: string): string {
    const value = this.optional(name);
    if (value === undefined) throw missing(name);
    return value;
  }

  /** A required parameter, in the usual form that one of a group's readers gives it. */
  read(name: string, reader: Reader): string {
    const given = this.required(name);
    let value: unknown;
    try {
      value = reader(given, [name], new Findings());
    } catch (error) {
      throw malformed(name, messageOf(error));
    }
    if (value === '') throw malformed(name, `${name} is blank`);
    return value as string;
  }
}
