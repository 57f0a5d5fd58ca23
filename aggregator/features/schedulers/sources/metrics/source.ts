import { type Endpoint, getText, HttpStatusError } from '../../../../../common/clients/http-json.js';
import { invalid, messageOf, PoolstatError } from '../../../../../common/errors.js';
import type { SchedulerKind } from '../../../../model/schedulers.js';
import { type Observation, shownUrl, type Source } from '../source.js';
import { readKubeScheduler } from './kube-scheduler.js';
import { readNomad } from './nomad.js';
import { type Metrics, parseMetrics } from './prometheus-text.js';
import { readSlurm } from './slurm.js';
import { readVolcano } from './volcano.js';

/** The first that matches is the kind: Volcano links in some of kube-scheduler's metrics. */
const READERS: [names: RegExp, read: (metrics: Metrics, replica: string) => Observation][] = [
  [/^volcano_/, readVolcano],
  [/^scheduler_(pending_pods|schedul(e_attempts|ing_a)|e2e_scheduling|pod_scheduling|framework_)/, readKubeScheduler],
  [/^nomad_nomad_/, readNomad],
  [/^slurm_/, readSlurm],
];
const PROCESS = /^(process_|leader_election_master_status$)/;
const SLURM_PAGE = /\/metrics\/(jobs|partitions|scheduler|nodes)$/;

const HINTS = new Map([
  [401, 'give it a token-file or a client certificate under schedulers in the settings file'],
  [403, 'give it a token that may read /metrics, under schedulers in the settings file'],
  [415, 'for Nomad, set telemetry.prometheus_metrics'],
]);

function keptName(given: string): string | undefined {
  // Nomad can put its host's name into a gauge's.
  const name = given.replace(/^nomad_\w+?_nomad_/, 'nomad_nomad_');
  return PROCESS.test(name) || READERS.some(([names]) => names.test(name)) ? name : undefined;
}

/** Recognises the scheduler by its metrics' names. */
export async function readMetricsText(text: string, url: string): Promise<Observation> {
  const metrics = await parseMetrics(text, keptName);
  if (!metrics) throw invalid('it is not Prometheus metrics text');
  const read = READERS.find(([names]) => metrics.names.some((name) => names.test(name)))?.[1];
  if (!read) throw invalid('it has no metrics of Volcano, kube-scheduler, a Nomad server or Slurm');
  const observation = read(metrics, replicaOf(url));
  return {
    ...observation,
    memoryBytes: metrics.sum('process_resident_memory_bytes'),
    epochSeconds: metrics.sum('process_start_time_seconds'),
    counters: [...(observation.counters ?? []), ...metrics.counters('process_cpu_seconds_total', 'cpuSeconds')],
  };
}

/** One Slurm controller serves several pages. */
const replicaOf = (url: string): string => url.replace(SLURM_PAGE, '');

export function metricsSource(endpoint: Endpoint, kind: SchedulerKind | undefined, timeoutMs: number): Source {
  const url = new URL(endpoint.url);
  if (url.pathname.endsWith('/v1/metrics')) url.searchParams.set('format', 'prometheus');
  const name = shownUrl(url.href);
  const headers = { Accept: 'text/plain;version=0.0.4' };
  return {
    name,
    listsObjects: false,
    isScheduler: true,
    async read(signal) {
      let text: string;
      try {
        ({ text } = await getText({ ...endpoint, url: url.href }, '', { signal, timeoutMs, headers }));
      } catch (error) {
        if (!(error instanceof HttpStatusError)) throw error;
        const isStandby = SLURM_PAGE.test(name) && [303, 503].includes(error.status);
        if (isStandby) return { kind: 'slurm', replica: replicaOf(name), leads: false };
        // Not the page's own words, which can quote the request and so its secrets.
        const hint = HINTS.get(error.status);
        throw new PoolstatError(error.code, `${name} answered ${error.status}${hint ? `; ${hint}` : ''}`);
      }
      const observation = await readMetricsText(text, name).catch((error: unknown) => {
        throw new PoolstatError(
          error instanceof PoolstatError ? error.code : 'invalid',
          `${name}: ${messageOf(error)}`,
        );
      });
      if (kind && observation.kind !== kind)
        throw invalid(`${name} has the metrics of ${observation.kind}, not ${kind}`);
      return observation;
    },
  };
}
