// A figure over time. Positions are percentages, so that the text keeps its size at any width.

import { html } from "./view.js";

const N_TICKS = 4;

// Each of `points` has a time, its title, a value and perhaps an interval. `mark` is a dashed line.
export function Chart({ title, points, mark, write, isFromZero }) {
  const known = points.filter(({ value }) => value != null);
  if (!known.length) return null;
  const values = [...known.flatMap(({ value, interval }) => [value, ...(interval ?? [])]), mark?.value ?? [], isFromZero ? 0 : []].flat();
  const ticks = roundTicks(Math.min(...values), Math.max(...values));
  const [first, last] = [points[0], points.at(-1)];
  const x = ({ time }) => `${last.time > first.time ? 3 + (94 * (time - first.time)) / (last.time - first.time) : 50}%`;
  const y = (value) => `${(100 * (ticks.at(-1) - value)) / (ticks.at(-1) - ticks[0])}%`;
  const across = (value, style) => html`<line class=${style} x2="100%" y1=${y(value)} y2=${y(value)} />`;
  return html`
    <figure class="chart">
      <figcaption><b>${title}</b>${mark && html` <span class="quiet">Dashed: ${mark.title}, ${write(mark.value)}</span>`}</figcaption>
      <svg role="img" aria-label="${title} over time">
        ${ticks.map((tick) => html`${across(tick, "grid")}<text x="-6" y=${y(tick)} dy="4" text-anchor="end">${write(tick)}</text>`)}
        ${mark && across(mark.value, "mark")}
        ${known.map((point, index) => html`
          ${point.interval && html`<line class="interval" x1=${x(point)} x2=${x(point)} y1=${y(point.interval[0])} y2=${y(point.interval[1])} />`}
          ${index > 0 && html`<line x1=${x(known[index - 1])} y1=${y(known[index - 1].value)} x2=${x(point)} y2=${y(point.value)} />`}
          <circle cx=${x(point)} cy=${y(point.value)} r="3.5"><title>${point.title}: ${write(point.value)}</title></circle>`)}
        ${first === last
          ? html`<text x="50%" y="100%" dy="20" text-anchor="middle">${first.title}</text>`
          : html`<text y="100%" dy="20">${first.title}</text><text x="100%" y="100%" dy="20" text-anchor="end">${last.title}</text>`}
      </svg>
    </figure>`;
}

// A few round numbers that span the range.
function roundTicks(low, high) {
  const least = Math.max(high - low, 0.04) / N_TICKS;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((digit) => digit * power).find((own) => own >= least);
  const end = Math.max(Math.ceil(high / step), 1);
  const start = Math.min(Math.floor(low / step), end - 1);
  return Array.from({ length: end - start + 1 }, (_, index) => (start + index) * step);
}
