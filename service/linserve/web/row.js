// Trying one row, in a form made from the model's columns.

import { ask, modelPath } from "./api.js";
import { actions, field, h, percent, quiet, select, statusArea, submit, table, warningList } from "./dom.js";

const MOST_REASONS = 12;

export function rowForm({ model, version, inputs, threshold }) {
  const status = statusArea();
  const controls = inputs.map(control);
  const explain = () => status.run("Scoring", async () => {
    const cells = inputs.map((input, place) => cell(input, controls[place]));
    const json = { columns: inputs.map(({ name }) => name), rows: [cells] };
    const answer = await ask(modelPath(model, "explain"), { json, query: { version } });
    return [...reasons(answer.explanations[0], new Map(inputs.map(({ name }, place) => [name, cells[place]])), threshold), warningList(answer.warnings)];
  });
  const onsubmit = async (event) => {
    event.preventDefault();
    await explain();
    status.firstChild.scrollIntoView({ block: "nearest" });
  };
  explain();
  return h("div", { class: "pair" },
    h("section", {}, h("form", { onsubmit },
      quiet("It starts as a typical training row. An empty field is a blank."),
      h("div", { class: "fields" }, inputs.map(({ name, unit }, place) => field(unit ? `${name} (${unit})` : name, controls[place]))),
      actions(submit("Score this row")))),
    h("section", {}, status));
}

function control({ type, typical, levels, size, unit }) {
  if (type === "vector") return h("textarea", { placeholder: `${size} numbers, as [0.1, …]` });
  if (type === "text") return h("textarea");
  if (type === "date") return h("input", { value: typical, placeholder: "2024-01-31 14:05" });
  const element = type === "category" ? select({}, [...levels, ["", "(blank)"]]) : h("input", { type: "number", step: "any" });
  element.value = unit === "%" ? +(100 * typical).toPrecision(12) : typical ?? "";
  return element;
}

function cell({ name, type, unit }, { value }) {
  if (value === "" || !["number", "vector"].includes(type)) return value || null;
  if (type === "number") return unit === "%" ? `${+value}%` : +value;
  const numbers = value.split(/[\s,[\]]+/).filter(Boolean).map(Number);
  if (!numbers.every(Number.isFinite)) throw new Error(`${name} must be a list of numbers.`);
  return numbers;
}

function reasons({ prediction, class: label, probability, contributions }, cells, threshold) {
  const largest = Math.abs(contributions[0].contribution) || 1;
  const row = ({ column, contribution, words }) => {
    const [width, isUp] = [(50 * Math.abs(contribution)) / largest, contribution > 0];
    const style = `width: ${width}%; margin-left: ${isUp ? 50 : 50 - width}%; background: var(${isUp ? "--red" : "--blue"})`;
    const effect = contribution.toLocaleString("en", { signDisplay: "exceptZero", minimumFractionDigits: 2, maximumFractionDigits: 2 });
    const strongest = words?.slice(0, 5).map(({ word, contribution }) => `${word}\u00a0${contribution > 0 ? "↑" : "↓"}`).join(", ");
    const value = strongest || (cells.has(column) ? cells.get(column) : "(together)");
    return [column, Array.isArray(value) ? "(vector)" : value ?? "(blank)", [effect, h("div", { class: "bar" }, h("div", { style }))]];
  };
  const left = contributions.length - MOST_REASONS;
  return [
    h("p", { class: "answer" }, `${percent(probability)} likely to be “${label}”`),
    h("p", {}, `The model answers “${prediction}”${threshold === null ? "" : `, at a threshold of ${percent(threshold)}`}.`),
    table(["Column", "Value", "Effect"], contributions.slice(0, MOST_REASONS).map(row), { class: "reasons" }),
    quiet(`An effect above 0 puts the score of “${label}” above the average training row's.`, left > 0 && ` ${left} smaller ones are not shown.`),
  ];
}
