import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Scope } from './processes.js';

export interface Certificate {
  file: string;
  keyFile: string;
  pem: string;
}

/** A self-signed one for loopback, for both sides of a comparison. */
export function makeCertificate(scope: Scope): Certificate {
  const folder = scope.folder();
  const [file, keyFile] = [join(folder, 'certificate.pem'), join(folder, 'key.pem')];
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', keyFile];
  const subject = ['-subj', '/CN=bench', '-addext', 'subjectAltName=IP:127.0.0.1'];
  execFileSync('openssl', ['req', '-x509', '-days', '365', ...key, ...subject, '-out', file], { stdio: 'pipe' });
  return { file, keyFile, pem: readFileSync(file, 'utf8') };
}

export function urlOf(address: string, certificate: Certificate | undefined): string {
  return `${certificate ? 'https' : 'http'}://${address}`;
}

/** Gets a path, or posts to it, and gives the text of the answer. */
export type Ask = (path: string, post?: { body: Buffer; headers: Record<string, string> }) => Promise<string>;

/** One connection that is kept open. `fetch` would share a few among all its callers. */
export function connectionTo(scope: Scope, address: string, certificate: Certificate | undefined): Ask {
  const { Agent, request } = certificate ? https : http;
  const agent = new Agent({ keepAlive: true, maxSockets: 1, ca: certificate?.pem });
  scope.defer(() => agent.destroy());
  return async (path, post) => {
    const url = urlOf(address, certificate) + path;
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      request(url, { agent, method: post ? 'POST' : 'GET', headers: post?.headers }, resolve)
        .on('error', reject)
        .end(post?.body);
    });
    const answer = await text(response);
    if (response.statusCode! >= 300) throw new Error(`${url} answered ${response.statusCode}: ${answer}`);
    return answer;
  };
}
