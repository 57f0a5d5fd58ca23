// Serves the dashboard from its sources against the demo. The browser follows each edit to them.
import { join } from 'node:path';
import { createServer } from 'vite';
import { PACKAGE_ROOT } from '../common/package-info.js';
import { createProgram, runProgram, stopRequested } from '../common/program.js';
import { asInteger } from '../common/setting-types.js';
import { startDemo } from './start-demo.js';

const program = createProgram('dev', 'Serves the dashboard from its sources, against the demo')
  .option('--port <N>', 'where to serve it, on loopback', asInteger(0, 65_535), 7622)
  .option('--history <DURATION>', 'how much history the demo starts with', '24h')
  .action(async ({ port, history }: { port: number; history: string }) => {
    void stopRequested().then(() => process.exit());
    process.stderr.write('Starting the demo.\n');
    const demoUrl = await startDemo(['--history', history]);
    const vite = await createServer({
      root: join(PACKAGE_ROOT, 'dashboard'),
      clearScreen: false,
      server: { host: '127.0.0.1', port, proxy: { '/api/': demoUrl } },
    });
    await vite.listen();
    process.stdout.write(`Dashboard: ${vite.resolvedUrls?.local[0]}\nCtrl-C stops it.\n`);
  });
await runProgram(program);
