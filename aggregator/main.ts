#!/usr/bin/env node
import { createLogger } from '../common/log.js';
import { addLazyCommands, createProgram, runProgram, stopRequested } from '../common/program.js';
import { addSettings, resolveSettings } from '../common/settings.js';
import { warnAtStart } from '../common/typed-flags.js';
import { KIB } from '../common/units.js';
import { aggregatorSettings } from './core/settings/index.js';
import { steerHeapGrowth } from './heap-growth.js';

// Node 20's pool of 8 KiB holds only three reports, and each new one costs an allocation outside the heap.
Buffer.poolSize = 64 * KIB;

const program = createProgram('poolstat-aggregator', "Stores agents' reports in Redis and answers queries");
await addLazyCommands(program, {
  install: async () => (await import('./install.js')).installCommand(),
  uninstall: async () => (await import('../common/install/install.js')).uninstallCommand('aggregator'),
  'admin-key': async () => (await import('./features/auth/admin-key-command.js')).adminKeyCommand(),
});
addSettings(program, aggregatorSettings).action(async () => {
  const settings = await resolveSettings(program, aggregatorSettings);
  warnAtStart(settings);
  const stopping = stopRequested();
  const { startAggregator } = await import('./aggregator.js');
  steerHeapGrowth();
  const aggregator = await startAggregator(settings, createLogger(settings));
  await stopping;
  await aggregator.stop();
  process.exit();
});
await runProgram(program);
