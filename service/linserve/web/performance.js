// How a model has done on its logged predictions, and how its rows have drifted, over time.

import { Chart } from "./chart.js";
import { Badge, Figures, SelectField, Table } from "./controls.js";
import { Warnings } from "./messages.js";
import { count, counted, figure, percent, span } from "./numbers.js";
import { kept } from "./state.js";
import { html, redraw } from "./view.js";

const MOST_PERIODS = 24;
const MOST_COLUMNS = 8;
const MODERATE_DRIFT = 0.1;
const MILLISECONDS_IN_DAY = 86_400_000;
const SPANS = [[null, "The whole log"], ...[1, 7, 30, 90].map((days) => [days, `The last ${days === 1 ? "day" : `${days} days`}`])];
const DATE_FORMATS = {
  hour: { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" },
  day: { dateStyle: "medium" },
  week: { dateStyle: "medium" },
  month: { month: "short", year: "numeric" },
};
const CRITERIA = { auc: "AUC", accuracy: "Accuracy", f1: "F1", log_loss: "Log loss" };
const TONES = { stable: "", moderate: "warn", large: "warn" };

// What is being looked at: the length of a period, how far back, and any version that is being tried.
export const viewOf = (model) => kept(["performance", model], () => ({ by: "week", days: null, version: null }));

export const queryOf = ({ by, days, version }) => ({ by, version, since: days && new Date(Date.now() - days * MILLISECONDS_IN_DAY).toISOString() });

export function ViewFields({ view, versions }) {
  const field = (title, key, choices) => {
    const onChange = (value) => {
      view[key] = value;
      redraw();
    };
    return html`<${SelectField} title=${title} choices=${choices} value=${view[key]} onChange=${onChange} />`;
  };
  const tried = versions.toReversed().map(({ version }) => [version, `Version ${version} instead`]);
  return html`
    <div class="fields">
      ${field("Span", "days", SPANS)}
      ${field("Period", "by", Object.keys(DATE_FORMATS).map((by) => [by, `By ${by}`]))}
      ${(versions.length > 1 || view.version) && field("Answers", "version", [[null, "As they were given"], ...tried])}
    </div>`;
}

export function Performance({ performance, by, versions }) {
  const { n_predictions, n_outcomes, metrics, drift, comparison, warnings } = performance;
  if (!n_predictions) {
    return html`<p>No prediction is logged in this span. Those of callers and of “Score a file” will appear here.</p><${Warnings} warnings=${warnings} />`;
  }
  const periods = performance.periods.map((own) => ({
    ...own,
    time: Date.parse(own.start),
    title: new Date(own.start).toLocaleString([], { ...DATE_FORMATS[by], timeZone: "UTC" }),
  }));
  const reference = versions.find(({ version, live }) => (performance.version ? version === performance.version : live));
  const inTraining = (key) => (reference?.metrics?.[key] ? { title: `version ${reference.version} in training`, value: reference.metrics[key] } : null);
  const chart = (key, write) => html`
    <${Chart} title=${CRITERIA[key]} write=${write}
      points=${periods.map((own) => ({ ...own, value: own.metrics?.[key], interval: own.metrics?.intervals[key] }))}
      mark=${inTraining(key)} />`;
  const ofMetrics = metrics && [["AUC", figure(metrics.auc)], ["Accuracy", percent(metrics.accuracy)], ["Precision", percent(metrics.precision)], ["Recall", percent(metrics.recall)]];
  return html`
    <${Figures} figures=${[["Predictions", count(n_predictions)], ["Outcomes", count(n_outcomes)], ...(ofMetrics ?? [])]} />
    ${!metrics && html`<p>None has an outcome yet. Drop some in above to see how often the model was right.</p>`}
    <${Warnings} warnings=${[...warnings, ...(metrics?.warnings ?? [])]} />
    ${comparison?.served && html`<${Trial} version=${performance.version} ...${comparison} />`}
    <div class="charts">
      ${chart("auc", figure)}
      ${chart("accuracy", percent)}
      <${Chart} title="Drift of the score" write=${figure} isFromZero mark=${{ title: "moderate", value: MODERATE_DRIFT }}
        points=${periods.map((own) => ({ ...own, value: own.drift && telling(own.drift.score) }))} />
    </div>
    <${Periods} periods=${periods} by=${by} tried=${performance.version} />
    ${drift && html`<${Drift} ...${drift} />`}`;
}

// A few rows have a large PSI by chance alone, which would pass for drift on the chart.
const telling = ({ psi, level }) => (level === "stable" && psi >= MODERATE_DRIFT ? null : psi);

const Level = ({ level }) => html`<${Badge} tone=${TONES[level]}>${level}<//>`;

function Periods({ periods, by, tried }) {
  const cells = ({ title, n_predictions, n_outcomes, metrics, drift, versions }) => [
    html`${title}<span class="quiet">${tried ? `version ${tried} instead` : `${versions.length > 1 ? "versions" : "version"} ${versions.join(", ")}`}</span>`,
    count(n_predictions),
    count(n_outcomes),
    html`${figure(metrics?.auc)}${metrics?.intervals.auc && html`<span class="quiet">${span(metrics.intervals.auc)}</span>`}`,
    percent(metrics?.accuracy),
    drift ? html`<${Level} ...${drift.score} />` : "–",
    html`<span class="name">${drift?.columns.filter(({ level }) => level !== "stable").map(({ column }) => column).join(", ") || "–"}</span>`,
  ];
  const headers = [`The ${by} from (UTC)`, "Predictions", "Outcomes", "AUC", "Accuracy", "Score's drift", "Moved most"];
  return html`
    <${Table} class="cards" headers=${headers} rows=${periods.slice(-MOST_PERIODS).toReversed().map(cells)} />
    ${periods.length > MOST_PERIODS && html`<p class="quiet">These are the latest ${MOST_PERIODS} of ${count(periods.length)}.</p>`}`;
}

function Drift({ version, score, columns }) {
  const cells = (name, own) => [name, figure(own.psi), html`<${Level} ...${own} />`];
  return html`
    <h3>Drift over the whole span</h3>
    <p class="quiet">How far the rows have moved from those that version ${version} was trained on. PSI is the population stability index. A shift that chance could explain counts as stable.</p>
    <${Table} class="narrow" headers=${["Column", "PSI", "Drift"]}
      rows=${[cells(html`<b>The score</b>`, score), ...columns.slice(0, MOST_COLUMNS).map((own) => cells(own.column, own))]} />
    ${columns.length > MOST_COLUMNS && html`<p class="quiet">The other ${counted(columns.length - MOST_COLUMNS, "column")} moved less.</p>`}`;
}

function Trial({ version, n_rows, served, candidate, difference }) {
  const cells = ([key, title]) => {
    const { interval } = difference[key] ?? {};
    const isClear = interval && (interval[0] > 0 || interval[1] < 0);
    const isBetter = candidate[key] > served[key] !== (key === "log_loss");
    return [title, figure(served[key]), figure(candidate[key]), html`<span class="name">${isClear ? `clearly ${isBetter ? "better" : "worse"}` : "not clear"}</span>`];
  };
  return html`
    <h3>Version ${version} against the answers that were given</h3>
    <p class="quiet">On the ${counted(n_rows, "row")} with an outcome that it never learnt.</p>
    <${Table} class="narrow" headers=${["Figure", "As given", `Version ${version}`, "Difference"]} rows=${Object.entries(CRITERIA).map(cells)} />`;
}
