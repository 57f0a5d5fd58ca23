import { Component, type JSX } from 'preact';
import type { Event } from '../../proto/generated/poolstat/v1/events.js';
import type { GetNodeHistoryResponse } from '../../proto/generated/poolstat/v1/history.js';
import { type ChartChoice, nodeCharts } from '../charts/node-charts.js';
import { TimeChart } from '../charts/time-chart.js';
import type { Span } from '../data/range.js';
import { FORMATS } from '../format.js';
import { marksOf } from '../parts/events.js';

export interface NodePast {
  history: GetNodeHistoryResponse;
  events: Event[];
  span: Span;
  /** Each device's index, by its id. */
  indexes: Map<string, number | undefined>;
  choice: ChartChoice;
  readAtMs: number;
}

/** A class, so that the charts are drawn when the history is read and not on every refresh of the page. */
export class NodeHistory extends Component<{ past: NodePast }> {
  override shouldComponentUpdate({ past }: { past: NodePast }): boolean {
    return past !== this.props.past;
  }

  override render(): JSX.Element {
    const { history, events, span, indexes, choice } = this.props.past;
    return (
      <div class="charts two">
        {nodeCharts(history, indexes, choice).map(({ title, unit, lines, empty }, at) => (
          <TimeChart
            key={title}
            {...{ title, span, lines, empty }}
            format={FORMATS[unit]}
            marks={at === 0 ? marksOf(events) : []}
          />
        ))}
      </div>
    );
  }
}
