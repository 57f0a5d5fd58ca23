import { Argument, Command, Option } from 'commander';
import { type Format, formatCsv, formatJson, FORMATS, printable } from '../../common/output.js';
import { formatTable } from '../../common/table.js';
import { readTextFile } from '../../common/text-file.js';
import { VENDOR_IDS, VENDORS } from '../../common/vendors.js';
import { parseCgroupText } from '../allocations/cgroup-path.js';
import { type Parsed, withHealth } from '../devices/device.js';
import { VENDOR_SUPPORT } from '../devices/vendors.js';
import { describeDevices, deviceCsv, deviceTable } from './device-table.js';

const KINDS = [...VENDOR_IDS.map((vendor) => VENDORS[vendor].tool), 'cgroup'];

export function parseCommand(): Command {
  return new Command('parse')
    .description('print what the agent reads from saved output, for bug reports')
    .addArgument(new Argument('<KIND>', 'what the file holds').choices(KINDS))
    .argument('<FILE>', 'the saved output, or - for standard input')
    .addOption(new Option('--format <FORMAT>', 'how to print').choices(FORMATS).default('table').env('POOLSTAT_FORMAT'))
    .action((kind: string, path: string, { format }: { format: Format }) => {
      // A table copied from a web page is laid out with no-break spaces.
      const text = readTextFile(path, `${kind} output`, { allowStrayBytes: true }).replaceAll('\u00a0', ' ');
      const vendor = VENDOR_IDS.find((id) => VENDORS[id].tool === kind);
      if (vendor) printDevices(kind, VENDOR_SUPPORT[vendor].parse(text), format);
      else printCgroup(text, format);
    });
}

function printCgroup(text: string, format: Format): void {
  const { runtime, id, task } = parseCgroupText(text);
  const row = [runtime, id ?? undefined, task ?? undefined];
  if (format === 'json') process.stdout.write(formatJson({ runtime, id, task }));
  else if (format === 'csv') process.stdout.write(formatCsv([['runtime', 'id', 'task'], row]));
  else process.stdout.write(formatTable([['RUNTIME', 'ID', 'TASK'], row]));
}

function printDevices(source: string, parsed: Parsed, format: Format): void {
  const devices = describeDevices(
    parsed.devices.map(({ facts }) => facts),
    parsed.devices.map(({ sample, faults }) => withHealth(sample, faults, 'the output has no readings for it')),
  );
  if (format === 'json') {
    const problems = parsed.problems.map((message) => ({ source, message }));
    process.stdout.write(formatJson({ devices, faults: parsed.devices.flatMap(({ faults }) => faults), problems }));
    return;
  }
  if (format === 'csv') process.stdout.write(formatCsv(deviceCsv(devices)));
  else process.stdout.write(devices.length > 0 ? formatTable(deviceTable(devices)) : 'No devices.\n');
  for (const message of parsed.problems) process.stderr.write(`${source}: ${printable(message)}\n`);
}
