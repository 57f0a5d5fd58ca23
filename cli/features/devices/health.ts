import type { Command } from 'commander';
import { EXIT } from '../../../common/program.js';
import { toggle } from '../../../common/setting-types.js';
import { DeviceServiceDefinition, type GetHealthResponse } from '../../../proto/generated/poolstat/v1/devices.js';
import { viewCommand } from '../../frame/command.js';
import { filterFlags } from '../../frame/filters.js';
import { type Column, statusColumn, textColumn } from '../../render/columns.js';
import { listView } from '../../render/view.js';
import { describeDeviceCounts, describeProblem } from './views.js';

/** A device that is not ok, or a problem of a whole node. */
interface Finding {
  node: string;
  pool: string;
  health: string;
  source: string;
  deviceIndex?: number;
  deviceId?: string;
  model?: string;
  reason: string;
}

const COLUMNS: Column<Finding>[] = [
  textColumn('NODE', 'node', (finding) => finding.node),
  textColumn(undefined, 'pool', (finding) => finding.pool),
  statusColumn('HEALTH', 'health', (finding) => finding.health),
  {
    title: 'WHAT',
    name: 'source',
    value: (finding) => finding.source,
    text: ({ source, deviceId, deviceIndex, model }) =>
      deviceId ? `device ${deviceIndex ?? deviceId} (${model})` : source,
  },
  ...(['deviceIndex', 'deviceId', 'model'] as const).map((field) =>
    textColumn<Finding>(undefined, field, (finding) => finding[field]),
  ),
  textColumn('REASON', 'reason', (finding) => finding.reason),
];

function findingsOf({ devices, problems }: GetHealthResponse): Finding[] {
  return [
    ...devices.map(({ node, pool, health, index, id, model, healthReason }) => ({
      node,
      pool,
      health,
      source: 'device',
      deviceIndex: index,
      deviceId: id,
      model,
      reason: healthReason,
    })),
    ...problems.map((one) => ({
      node: one.node,
      pool: one.pool,
      health: 'unknown',
      source: one.source,
      reason: describeProblem(one),
    })),
  ];
}

export function command(): Command {
  return viewCommand({
    usage: 'health',
    description: `List failed and doubtful devices, silent nodes, and sources that are unreadable or disagree. Exits with ${EXIT.unhealthy} if a device has failed.`,
    flags: { node: filterFlags.node, strict: toggle(`exit with ${EXIT.unhealthy} if anything at all is listed`) },
    watchable: true,
    async view({ client, settings: { pool, node, strict } }) {
      const response = await client.call(DeviceServiceDefinition, 'getHealth', { pool, node });
      const findings = findingsOf(response);
      return {
        ...listView(response, findings, COLUMNS, 'Nothing is wrong.'),
        notes: response.counts ? [`In all, ${describeDeviceCounts(response.counts)}.`] : [],
        exitCode: findings.some(({ health }) => strict || health === 'failed') ? EXIT.unhealthy : EXIT.ok,
      };
    },
  });
}
