import type { SourceContext } from '../source.js';
import { Scrubber } from './scrub.js';
import type { DeviceSettings } from './settings.js';
import { VENDOR_SUPPORT, vendorTools } from './vendors.js';

/** The scrubbed output of each installed tool, by file name, with commands.txt to say how each call ended. */
export async function collectRawOutput(
  context: SourceContext,
  settings: DeviceSettings,
  scrubber: Scrubber = new Scrubber(),
): Promise<Map<string, string>> {
  const files = new Map<string, string>();
  let commands = '';
  for (const { vendor, tool } of vendorTools({ ...context, settings })) {
    if (!tool.locate()) continue;
    let hung = false;
    await VENDOR_SUPPORT[vendor].record(async (file, args) => {
      if (hung) return '';
      const { output, exitCode, failure } = await tool.run(args, { timeoutMs: settings.deviceTimeoutMs });
      hung = failure?.kind === 'tool-hung';
      const name = `${tool.name}-${file}`;
      files.set(name, scrubber.scrub(output));
      commands += `${name}: ${tool.name} ${args.join(' ')}: ${failure?.message ?? `exit status ${exitCode ?? 'none'}`}\n`;
      return output;
    });
    await tool.endAll();
  }
  return files.set('commands.txt', commands || 'No device tool is installed.\n');
}
