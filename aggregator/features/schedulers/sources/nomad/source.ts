import { type Endpoint, getJson, HttpStatusError } from '../../../../../common/clients/http-json.js';
import { listNomad } from '../../../../../common/clients/nomad.js';
import { shownUrl, type Source } from '../source.js';
import {
  type AllocationStub,
  type Evaluation,
  isWaiting,
  type JobDetail,
  type JobStub,
  observeNomad,
} from './objects.js';

/** The lists leave out what a job asks for. The rest of a sudden backlog is described in later polls. */
const DETAILS_PER_READ = 50;

interface Members {
  ServerRegion?: string;
  Members?: { Status: string; Tags?: { region?: string } }[];
}

const versionOf = ({ CreateIndex, JobModifyIndex }: JobStub): string => `${CreateIndex}/${JobModifyIndex}`;

/** For what a token may lack the right to read, or what has gone since it was listed. */
function orNothing(error: unknown): undefined {
  if (error instanceof HttpStatusError && [403, 404].includes(error.status)) return undefined;
  throw error;
}

export function nomadSource(endpoint: Endpoint, ownerLabel: string, timeoutMs: number): Source {
  const details = new Map<string, JobDetail>();
  return {
    name: shownUrl(endpoint.url),
    listsObjects: true,
    isScheduler: true,
    async read(signal) {
      const options = { signal, timeoutMs };
      const get = async <Body>(path: string): Promise<Body> => (await getJson<Body>(endpoint, path, options)).body;
      const list = <Item>(path: string, query: Record<string, string> = {}): Promise<Item[]> =>
        listNomad<Item>(endpoint, path, { namespace: '*', ...query }, options);
      // In this order, so that each allocation's evaluation and job are in their lists.
      const allocations = await list<AllocationStub>('/v1/allocations', { task_states: 'false' });
      const [evaluations, jobs, leader, members] = await Promise.all([
        list<Evaluation>('/v1/evaluations'),
        list<JobStub>('/v1/jobs'),
        get<string>('/v1/status/leader'),
        get<Members>('/v1/agent/members').catch(orNothing),
      ]);

      const waiting = new Map(jobs.filter(isWaiting).map((job) => [versionOf(job), job]));
      for (const version of details.keys()) if (!waiting.has(version)) details.delete(version);
      for (const [version, job] of [...waiting].filter(([known]) => !details.has(known)).slice(0, DETAILS_PER_READ)) {
        const path = `/v1/job/${encodeURIComponent(job.ID)}?namespace=${encodeURIComponent(job.Namespace)}`;
        const { Meta, TaskGroups } = (await get<JobDetail>(path).catch(orNothing)) ?? {};
        const lean = TaskGroups?.map(({ Name, Tasks }) => ({
          Name,
          Tasks: Tasks?.map(({ Resources }) => ({ Resources })),
        }));
        details.set(version, { Meta, TaskGroups: lean });
      }
      const alive = members?.Members?.filter(
        ({ Status, Tags }) => Status === 'alive' && Tags?.region === members.ServerRegion,
      );
      return {
        ...observeNomad({ jobs, evaluations, allocations }, (job) => details.get(versionOf(job)), ownerLabel),
        instances: alive?.length,
        leader: String(leader),
      };
    },
  };
}
