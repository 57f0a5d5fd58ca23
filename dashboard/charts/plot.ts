import uPlot from 'uplot';
import { DAY_MS, MINUTE_MS } from '../../common/units.js';
import { Cell } from '../data/cell.js';
import { setParams } from '../data/location.js';
import type { Span } from '../data/range.js';
import { themeColour } from '../data/theme.js';
import { showClock, showClockSeconds, showDate } from '../format.js';

const FONT_FAMILY = 'Inter, system-ui, sans-serif';
const LEAST_DRAG_PX = 6;
const LEAST_ZOOM_MS = MINUTE_MS;
const KEY_STEPS = 50;

/** The time under the cursor that all charts share. */
export const cursorMs = new Cell<number | undefined>(undefined);

function showTick(timeMs: number, stepMs: number): string {
  if (stepMs < MINUTE_MS) return showClockSeconds(timeMs);
  return stepMs >= DAY_MS || showClock(timeMs) === '00:00' ? showDate(timeMs) : showClock(timeMs);
}

/** A length that grows with the page's text on a wall screen. */
export function scaled(px: number): number {
  return Math.round((px * parseFloat(getComputedStyle(document.documentElement).fontSize)) / 16);
}

/** Value axes have one width, so that charts above one another line up in time. */
export function axisStyle(): uPlot.Axis {
  const font = `${scaled(11)}px ${FONT_FAMILY}`;
  return {
    font,
    size: scaled(56),
    gap: 6,
    stroke: themeColour('text-faint'),
    ticks: { show: false },
    grid: { show: false },
  };
}

/** What every chart over time has: the time axis, the shared cursor and drag to zoom. */
export function timeOptions(span: () => Span): Pick<uPlot.Options, 'ms' | 'legend' | 'cursor' | 'padding'> & {
  timeScale: uPlot.Scale;
  timeAxis: uPlot.Axis;
  hooks: uPlot.Hooks.Arrays;
} {
  return {
    ms: 1,
    legend: { show: false },
    padding: [scaled(10), scaled(16), 0, 0],
    cursor: { x: false, y: false, points: { show: false }, drag: { x: true, y: false, setScale: false } },
    timeScale: { time: true, range: () => [span().sinceMs, span().untilMs] },
    timeAxis: {
      ...axisStyle(),
      size: scaled(24),
      space: scaled(68),
      values: (_plot, ticks, _axis, _space, stepMs) => ticks.map((timeMs) => showTick(timeMs, stepMs)),
    },
    hooks: {
      setSelect: [
        (plot) => {
          const { left, width } = plot.select;
          plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
          if (width < LEAST_DRAG_PX) return;
          const from = Math.round(plot.posToVal(left, 'x'));
          const to = Math.max(from + LEAST_ZOOM_MS, Math.round(plot.posToVal(left + width, 'x')));
          setParams({ range: undefined, from, to });
        },
      ],
    },
  };
}

/** Fits a plot to its box and ties it to the shared cursor, by pointer and by arrow keys. Returns the way to undo it. */
export function attach(plot: uPlot, box: HTMLElement, span: () => Span): () => void {
  const detached = new AbortController();
  const { signal } = detached;
  const rule = plot.over.appendChild(document.createElement('div'));
  rule.className = 'cursor-rule';
  const placeRule = (): void => {
    const [atMs, { sinceMs, untilMs }] = [cursorMs.value, span()];
    rule.hidden = atMs === undefined || atMs < sinceMs || atMs > untilMs;
    if (atMs !== undefined) rule.style.left = `${(100 * (atMs - sinceMs)) / (untilMs - sinceMs)}%`;
  };
  placeRule();
  const stopListening = cursorMs.listen(placeRule);

  const follow = ({ clientX }: PointerEvent): void =>
    cursorMs.set(plot.posToVal(clientX - plot.over.getBoundingClientRect().left, 'x'));
  plot.over.addEventListener('pointermove', follow, { signal });
  plot.over.addEventListener('pointerdown', follow, { signal });
  plot.over.addEventListener('pointerleave', (event) => event.pointerType === 'mouse' && cursorMs.set(undefined), {
    signal,
  });
  box.addEventListener('blur', () => cursorMs.set(undefined), { signal });
  box.addEventListener(
    'keydown',
    (event) => {
      const direction = ['ArrowLeft', 'ArrowRight'].indexOf(event.key) * 2 - 1;
      if (Math.abs(direction) !== 1 || event.altKey || event.metaKey) return;
      event.preventDefault();
      const { sinceMs, untilMs } = span();
      const nextMs = (cursorMs.value ?? untilMs) + (direction * (untilMs - sinceMs)) / KEY_STEPS;
      cursorMs.set(Math.min(untilMs, Math.max(sinceMs, nextMs)));
    },
    { signal },
  );

  const resizing = new ResizeObserver(() => {
    const size = { width: box.clientWidth, height: box.clientHeight };
    if (size.width !== plot.width || size.height !== plot.height) plot.setSize(size);
  });
  resizing.observe(box);
  return () => {
    detached.abort();
    stopListening();
    resizing.disconnect();
    plot.destroy();
  };
}

/** A span of time to point out, such as a fault. */
export interface Mark {
  startMs: number;
  endMs?: number | undefined;
  label: string;
}

export function drawMarks(plot: uPlot, marks: Mark[], { sinceMs, untilMs }: Span): void {
  const { ctx, bbox } = plot;
  const ratio = uPlot.pxRatio;
  const xOf = (timeMs: number): number => plot.valToPos(Math.min(untilMs, Math.max(sinceMs, timeMs)), 'x', true);
  let labelledToX = -Infinity;
  ctx.save();
  ctx.fillStyle = themeColour('critical');
  ctx.font = `600 ${scaled(11) * ratio}px ${FONT_FAMILY}`;
  ctx.textAlign = 'left';
  ctx.textBaseline = 'bottom';
  for (const { startMs, endMs = untilMs, label } of marks.toSorted((a, b) => a.startMs - b.startMs)) {
    if (endMs < sinceMs || startMs > untilMs) continue;
    const x = xOf(startMs);
    ctx.globalAlpha = 0.55;
    ctx.fillRect(x, bbox.top + bbox.height + ratio, xOf(endMs) - x, 3 * ratio);
    ctx.globalAlpha = 1;
    if (startMs >= sinceMs) ctx.fillRect(x, bbox.top, ratio, bbox.height);
    const { width } = ctx.measureText(label);
    const textX = x + 5 * ratio + width > bbox.left + bbox.width ? x - 5 * ratio - width : x + 5 * ratio;
    if (textX < labelledToX) continue;
    ctx.fillText(label, textX, bbox.top + bbox.height - 3 * ratio);
    labelledToX = textX + width + 8 * ratio;
  }
  ctx.restore();
}
