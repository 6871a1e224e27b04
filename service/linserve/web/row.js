// Trying one row, in a form made from the model's columns. It is scored as its fields change.

import { ask, modelPath, pause } from "./api.js";
import { SelectField, Table, TextField } from "./controls.js";
import { Status, Warnings } from "./messages.js";
import { parseNumber, percent } from "./numbers.js";
import { kept, useLoad } from "./state.js";
import { html, useState } from "./view.js";

const MOST_REASONS = 12;
const MOST_CLASSES = 5;
const SECONDS_OF_TYPING = 0.15;

export function TryRow({ version }) {
  const { model, version: number, inputs } = version;
  const memory = kept(["row", model, number], () => ({ values: inputs.map(typical) }));
  const [values, setValues] = useState(memory.values);
  const [faulty, setFaulty] = useState([]);
  const scoring = useLoad("Scoring", async (signal) => {
    if (faulty.length) return null;
    await pause(SECONDS_OF_TYPING);
    const json = { columns: inputs.map(({ name }) => name), rows: [inputs.map((input, place) => cell(input, values[place]))] };
    // A made-up row is no prediction that anyone acted on, so it stays out of the log.
    const score = (action, more) => ask(modelPath(model, action), { json, query: { version: number, log: false, ...more }, signal });
    const [{ explanations, warnings }, { top }] = await Promise.all([score("explain"), score("predict", { top: MOST_CLASSES })]);
    return { ...explanations[0], likeliest: top[0], warnings, values, faulty };
  }, [values, faulty]);

  const field = (input, place) => {
    const others = faulty.filter((name) => name !== input.name);
    const onChange = (value) => {
      setValues((memory.values = values.with(place, value)));
      setFaulty(others);
    };
    return html`<${Field} input=${input} value=${values[place]} onChange=${onChange} onFault=${() => setFaulty([...others, input.name])} />`;
  };
  const answer = scoring.result;
  const isCurrent = answer?.values === values && answer.faulty === faulty;
  const waiting = faulty.length ? `Correct ${faulty.join(" and ")} to see the score` : scoring.error ? "No score" : "Scoring…";
  return html`
    <div class="pair">
      <section class="verdict" role="status" aria-label="Score">
        <p class="quiet">${version.target ?? "The label"}</p>
        <p class="answer">${isCurrent ? `${percent(answer.probability)} likely to be “${answer.class}”` : waiting}</p>
        ${scoring.error && html`<${Status} task=${scoring} retry=${() => setFaulty([])} isStill />`}
      </section>
      <section class="row">
        <p class="quiet lead">It starts as a typical training row. An empty field is a blank.</p>
        <div class="fields">${inputs.map(field)}</div>
      </section>
      ${answer && html`<section class=${isCurrent ? "reasons" : "reasons stale"}><${Reasons} answer=${answer} threshold=${version.threshold} /></section>`}
    </div>`;
}

const typical = ({ typical, unit }) => (unit === "%" && typical !== null ? +(100 * typical).toPrecision(12) : typical);

const cell = ({ unit }, value) => (unit === "%" && value !== null ? `${value}%` : value);

function Field({ input: { name, type, levels, size, unit }, onFault, ...rest }) {
  const title = unit ? `${name} (${unit})` : name;
  if (type === "category") return html`<${SelectField} title=${title} choices=${[...levels.map((level) => [level, level]), [null, "(blank)"]]} ...${rest} />`;
  const ofType = {
    number: { parse: parseNumber },
    date: { placeholder: "2024-01-31 14:05" },
    text: { tag: "textarea" },
    vector: { tag: "textarea", parse: parseVector, placeholder: `${size} numbers, as 0.1, 0.2, …` },
  };
  return html`<${TextField} title=${title} onFault=${onFault} ...${ofType[type]} ...${rest} />`;
}

function parseVector(text) {
  const numbers = text.split(/[\s,[\]]+/).filter(Boolean).map(Number);
  if (!numbers.every(Number.isFinite)) throw new Error("This is not a list of numbers.");
  return numbers.length ? numbers : null;
}

function Reasons({ answer: { prediction, class: label, likeliest, contributions, warnings }, threshold }) {
  const bar = (start, width, colour) => html`<div class="bar"><div style=${{ marginLeft: `${start}%`, width: `${width}%`, background: `var(--${colour})` }} /></div>`;
  const largest = Math.abs(contributions[0].contribution) || 1;
  const reason = ({ column, value, contribution, words }) => {
    const [width, isUp] = [(50 * Math.abs(contribution)) / largest, contribution > 0];
    const effect = contribution.toLocaleString("en", { signDisplay: "exceptZero", minimumFractionDigits: 2, maximumFractionDigits: 2 });
    const strongest = words?.slice(0, 5).map((own) => `${own.word}\u00a0${own.contribution > 0 ? "↑" : "↓"}`).join(", ");
    const shown = strongest || [value].flat().map((own) => own ?? "–").join(" × ");
    return [column, typeof value === "number" ? shown : html`<span class="name">${shown}</span>`, html`${effect}${bar(isUp ? 50 : 50 - width, width, isUp ? "red" : "blue")}`];
  };
  const nUnlisted = contributions.length - MOST_REASONS;
  return html`
    <p class="lead">The model answers “${String(prediction)}”${threshold !== null && `, at a threshold of ${percent(threshold)}`}.</p>
    <${Warnings} warnings=${warnings} />
    <${Table} class="likeliest" headers=${["Likeliest classes", "Probability"]}
      rows=${likeliest.map((own) => [String(own.class), html`${percent(own.probability)}${bar(0, 100 * own.probability, "blue")}`])} />
    <${Table} class="effects" headers=${["Column", "Value", "Effect"]} rows=${contributions.slice(0, MOST_REASONS).map(reason)} />
    <p class="quiet">
      An effect above 0 puts the score of “${String(label)}” above the average training row's.
      ${nUnlisted > 0 && ` ${nUnlisted} smaller ones are not shown.`}
    </p>`;
}
