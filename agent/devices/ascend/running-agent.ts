import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { SECOND_MS } from '../../../common/units.js';
import type { Check } from '../../source.js';
import { sendControl } from '../control.js';
import type { DeviceSettings } from '../settings.js';
import type { Tool } from '../tool.js';
import { CLAIM_REMEDY, positionOf } from './claim-guard.js';

/** Whether the agent that runs on this host may use Huawei's tool. It gives no check if none is running. */
export async function checkRunningAgent(
  tool: Tool,
  { dataDir, claimAscendChips }: DeviceSettings & { dataDir: string },
): Promise<Check[]> {
  if (tool.locate() === undefined) return [];
  const source = tool.name;
  const mayRun: Check = { source, outcome: 'ok', detail: 'the running agent may use it' };
  const { refusals } = (await sendControl(dataDir, { action: 'refusals' }).catch(() => undefined)) ?? {};
  if (refusals) {
    const refusal = refusals.ascend;
    if (!refusal) return [mayRun];
    return [{ source, outcome: 'failed', detail: `in the running agent: ${refusal.message}`, remedy: refusal.remedy }];
  }
  // An older agent cannot say, and has no guard either. Nor can one be asked whose folder is closed to this user.
  const pid = claimAscendChips ? undefined : await servicePid();
  if (pid === undefined) return [];
  const position = positionOf('/proc', pid);
  if (position.kind === 'exempt') return [mayRun];
  const detail = `in the running service (pid ${pid}) it could lock containers out of the Ascend chips: ${position.why}`;
  return [{ source, outcome: 'failed', detail, remedy: CLAIM_REMEDY }];
}

/** Undefined without systemd, or while the service is stopped. */
async function servicePid(): Promise<number | undefined> {
  const args = ['show', '--property', 'MainPID', 'poolstat-agent.service'];
  const answer = await promisify(execFile)('systemctl', args, { timeout: 30 * SECOND_MS }).catch(() => undefined);
  return Number(/^MainPID=(\d+)/m.exec(answer?.stdout ?? '')?.[1]) || undefined;
}
