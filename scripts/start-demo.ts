import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { PACKAGE_ROOT } from '../common/package-info.js';

/** Runs the demo on free ports and gives its dashboard's address. The demo stops when this process does. */
export function startDemo(flags: string[] = []): Promise<string> {
  const listen = ['--grpc-listen', '127.0.0.1:0', '--http-listen', '127.0.0.1:0'];
  const demo = spawn(process.execPath, [join(PACKAGE_ROOT, 'dist/cli/main.js'), 'demo', ...listen, ...flags], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  process.on('exit', () => demo.kill());
  return new Promise((resolve, reject) => {
    let output = '';
    demo.once('exit', () => reject(new Error('the demo ended before it was ready')));
    demo.stdout.on('data', (text: Buffer) => {
      const url = /Dashboard: (\S+)\n/.exec((output += text.toString()))?.[1];
      if (url) resolve(url);
    });
  });
}
