import { createLogger } from '../common/log.js';
import { addLazyCommands, createProgram, runProgram, stopRequested } from '../common/program.js';
import { addSettings, resolveSettings } from '../common/settings.js';
import { warnAtStart } from '../common/typed-flags.js';
import { agentSettings } from './settings.js';
import { tuneV8ForSampling } from './v8-flags.js';

const program = createProgram(
  'poolstat-agent',
  "Reports this host's counters, devices and allocations to an aggregator",
);
await addLazyCommands(program, {
  snapshot: async () => (await import('./commands/snapshot.js')).snapshotCommand(),
  parse: async () => (await import('./commands/parse.js')).parseCommand(),
  doctor: async () => (await import('./commands/doctor.js')).doctorCommand(),
  devices: async () => (await import('./commands/devices.js')).devicesCommand(),
  join: async () => (await import('./commands/join.js')).joinCommand(),
  install: async () => (await import('./commands/install.js')).installCommand(),
  uninstall: async () => (await import('../common/install/install.js')).uninstallCommand('agent'),
});
addSettings(program, agentSettings).action(async () => {
  const settings = await resolveSettings(program, agentSettings);
  warnAtStart(settings);
  const stopping = stopRequested();
  const log = createLogger(settings);
  if (settings.joinTokenFile) {
    const { joinOnFirstStart } = await import('./join.js');
    const stopped = await Promise.race([joinOnFirstStart(settings, log), stopping.then(() => true)]);
    if (stopped) process.exit();
  }
  const { startAgent } = await import('./agent.js');
  tuneV8ForSampling();
  const agent = await startAgent(settings, log);
  await stopping;
  await agent.stop();
  // A tool that cannot be killed must not keep us alive.
  process.exit();
});
await runProgram(program);
