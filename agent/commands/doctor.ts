import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from 'commander';
import { errnoOf, messageOf, PoolstatError } from '../../common/errors.js';
import { silentLogger } from '../../common/log.js';
import { type Format, formatCsv, formatJson, FORMATS, printable } from '../../common/output.js';
import { EXIT } from '../../common/program.js';
import { asChoice, value } from '../../common/setting-types.js';
import { addSettings, resolveSettings } from '../../common/settings.js';
import { formatTable } from '../../common/table.js';
import { Scrubber } from '../devices/scrub.js';
import { findHostRoot } from '../host/kernel-files.js';
import { agentSettings, sourceContext } from '../settings.js';
import type { Check } from '../source.js';

const doctorSettings = { ...agentSettings, format: value('FORMAT', FORMATS.join(', '), 'table', asChoice(FORMATS)) };

export function doctorCommand(): Command {
  return addSettings(new Command('doctor'), doctorSettings)
    .description('check each source and the way to the aggregator, and say how to mend what fails')
    .option('--save <DIR>', "also save one reading and the device tools' output there, scrubbed, for a bug report")
    .action(async ({ save }: { save?: string }, command: Command) => {
      const settings = await resolveSettings(command, doctorSettings);
      const context = sourceContext(settings, silentLogger, undefined);
      const agreement = await import('../self-checks/doctor.js');
      const reading = agreement.readForDoctor(context, settings);
      const found = await Promise.all([
        guarded('host', async () => (await import('../host/index.js')).checkHost(context)),
        guarded('allocations', async () =>
          (await import('../allocations/index.js')).checkAllocations(context, settings),
        ),
        guarded('devices', async () => (await import('../devices/index.js')).checkDevices(context, settings)),
        guarded('self-check', async () => agreement.checkAgreement(await reading)),
        guarded('aggregator', async () => (await import('../delivery/check.js')).checkDelivery(settings)),
      ]);
      const checks = found.flat();
      process.stdout.write(formatChecks(checks, settings.format));
      if (save !== undefined) {
        const { collectRawOutput } = await import('../devices/raw-output.js');
        const { READING_FILE, saveReading } = await import('../self-checks/saved-reading.js');
        const scrubber = new Scrubber();
        const files = await collectRawOutput(context, settings, scrubber);
        const { GRANTS_FILE, saveGrants } = await import('../self-checks/saved-grants.js');
        const grants = await saveGrants(findHostRoot(context, settings.hostRoot), settings, scrubber);
        if (grants !== undefined) files.set(GRANTS_FILE, grants);
        // If there is none, the self-check has said why.
        const taken = await reading.catch(() => undefined);
        saveFiles(save, taken ? files.set(READING_FILE, saveReading(taken, scrubber)) : files);
      }
      if (checks.some(({ outcome }) => outcome === 'failed')) process.exitCode = EXIT.unhealthy;
    });
}

/** A check that breaks leaves the others standing. */
function guarded(source: string, check: () => Promise<Check[]>): Promise<Check[]> {
  return check().catch((error: unknown): Check[] => [{ source, outcome: 'failed', detail: messageOf(error) }]);
}

function formatChecks(checks: Check[], format: Format): string {
  const fields = ['source', 'outcome', 'detail', 'remedy'] as const;
  if (format === 'json') return formatJson({ checks: checks.map((check) => ({ ...check, remedy: check.remedy })) });
  if (format === 'csv') return formatCsv([[...fields], ...checks.map((check) => fields.map((field) => check[field]))]);
  const rows = checks.flatMap(({ source, outcome, detail, remedy }) => [
    [source, outcome, detail],
    ...(remedy === undefined ? [] : [[' ', ' ', `to mend it: ${remedy}`]]),
  ]);
  return formatTable([['SOURCE', 'OUTCOME', 'DETAIL'], ...rows]);
}

function saveFiles(folder: string, files: Map<string, string>): void {
  try {
    mkdirSync(folder, { recursive: true });
    for (const [name, text] of files) writeFileSync(join(folder, name), text);
  } catch (error) {
    const cause = errnoOf(error) ?? messageOf(error);
    throw new PoolstatError('precondition', `--save: cannot write to ${folder} (${cause}); choose another folder`);
  }
  process.stderr.write(`Saved a reading and the tools' output in ${printable(folder)}. Read it before you share it.\n`);
}
