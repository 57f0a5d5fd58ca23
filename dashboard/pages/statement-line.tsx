import type { JSX } from 'preact';
import { accountName, remarkOf } from '../../common/formats/statement-words.js';
import type { StatementJob, StatementLine } from '../../proto/generated/poolstat/v1/statements.js';
import type { Coverage } from '../../proto/generated/poolstat/v1/usage.js';
import { href } from '../data/location.js';
import { usePages } from '../data/paging.js';
import { SELDOM_MS } from '../data/query.js';
import { sentence, showAmount } from '../format.js';
import { Loaded, Page, Panel, Stat, Stats } from '../parts/layout.js';
import { JobLink } from '../parts/links.js';
import { type Column, exactColumn, main, Table } from '../parts/table.js';

export const QUANTITY_DECIMALS = 6;

function columnsOf({ amount }: StatementLine): Column<StatementJob>[] {
  const quantity = exactColumn<StatementJob>('Quantity', (job) => job.quantity, QUANTITY_DECIMALS);
  return [
    {
      title: 'Job',
      show: (job) => (job.jobId || job.name) && <JobLink job={{ ...job, id: job.jobId, ownedBy: job.owner }} />,
    },
    { title: 'Id', value: ({ jobId }) => jobId },
    { title: 'Owner', value: ({ owner }) => owner },
    { title: 'Namespace', value: ({ namespace }) => namespace, omit: 'if-empty' },
    { title: 'Pool', value: ({ pool }) => pool },
    ...(amount === undefined
      ? [main(quantity)]
      : [quantity, main(exactColumn<StatementJob>('Amount', (job) => job.amount))]),
    { title: 'Remark', kind: 'prose', value: ({ remark }) => sentence(remark), omit: 'if-empty' },
  ];
}

interface LineProps {
  month: string;
  line: string;
  pool: string;
  coverage: Coverage | undefined;
}

/** The jobs behind one line of a statement. */
export function LineJobs({ coverage, ...request }: LineProps): JSX.Element {
  const query = usePages('StatementService/ListStatementJobs', 'jobs', request, { everyMs: SELDOM_MS });
  const known = query.data?.line;
  return (
    <Page
      title={known ? `${accountName(known.account)}, ${known.resource}` : request.line}
      parent={{ label: `Statement ${request.month}`, href: href('statements', request.month) }}
      coverage={coverage}
    >
      <Panel
        title="Jobs behind this line"
        note={
          known &&
          [request.pool && `Only pool ${request.pool}`, remarkOf(known), 'the largest first']
            .filter(Boolean)
            .map(sentence)
            .join(' · ')
        }
      >
        <Loaded query={query}>
          {({ line, currency, jobs }) => (
            <>
              <Stats>
                <Stat
                  label={currency ? `Amount, ${currency}` : 'Amount'}
                  value={showAmount(line!.amount)}
                  note={line!.amount === undefined && 'It has no price'}
                />
                <Stat label="Quantity" value={showAmount(line!.quantity)} note={line!.unit && `${line!.unit}s`} />
                <Stat label="Unit price" value={showAmount(line!.unitPrice)} />
              </Stats>
              <Table name="jobs" rows={jobs} columns={columnsOf(line!)} paged={query} />
            </>
          )}
        </Loaded>
      </Panel>
    </Page>
  );
}
