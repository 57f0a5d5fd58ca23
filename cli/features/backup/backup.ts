import type { Command } from 'commander';
import { invalid } from '../../../common/errors.js';
import { EXIT, stopRequested } from '../../../common/program.js';
import { formatBytes } from '../../../common/units.js';
import { BackupHeader, BackupServiceDefinition } from '../../../proto/generated/poolstat/v1/backup.js';
import { encode } from '../../../proto/rpc.js';
import { viewCommand } from '../../frame/command.js';
import { linesOf } from '../../render/columns.js';
import { startProgress } from '../../render/progress.js';
import { writeBackupFile } from './file.js';

export function command(): Command {
  return viewCommand({
    usage: 'backup <FILE>',
    description: "Save the whole store, with every pool, to a file. The aggregator's secrets folder is not in it.",
    async view({ client, args }) {
      const file = args[0]!;
      if (file === '-') throw invalid('a backup goes to a file, not to standard output');
      // An orderly exit removes the unfinished file.
      void stopRequested().then(() => process.exit(EXIT.failed));
      const progress = startProgress();
      let createdMs = 0;
      async function* frames(): AsyncGenerator<Uint8Array> {
        let bytes = 0;
        for await (const response of client.stream(BackupServiceDefinition, 'createBackup', {})) {
          const { header, chunk, partsDone, partsTotal } = response;
          if (header) {
            ({ createdMs } = header);
            yield encode(BackupHeader, header);
          }
          if (chunk.length > 0) yield chunk;
          bytes += chunk.length;
          progress.update(`Backing up: ${partsDone} of ${partsTotal} parts, ${formatBytes(bytes)}`);
        }
      }
      const sizeBytes = await writeBackupFile(file, frames()).finally(() => progress.clear());
      const json = { file, sizeBytes, createdMs };
      return {
        json,
        table: () => linesOf([`Saved ${formatBytes(sizeBytes)} to ${file}.`]),
        csv: () => [Object.keys(json), Object.values(json)],
      };
    },
  });
}
