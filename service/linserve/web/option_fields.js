// The control for each option. Each reads and sets a form's choices.

import { SelectField, TextField } from "./controls.js";
import { READING_OPTIONS } from "./file_form.js";
import { parseCost, parseNumber } from "./numbers.js";
import { VALUES, described, titleOf, valueTitle } from "./titles.js";
import { html, useMemo } from "./view.js";

const FORMATS = { csv: "delimited text", json: "JSON", jsonl: "JSON lines", parquet: "Parquet" };
const THRESHOLD_RULES = [
  [null, "0.5", null],
  ["number", "A number of my own", 0.5],
  ["f1", "For the best F1", "f1"],
  ["cost_fp", "For the least cost", { cost_fp: 1, cost_fn: 1 }],
  ["min_recall", "For a least recall", { min_recall: 0.9 }],
  ["min_precision", "For a least precision", { min_precision: 0.9 }],
];

const FIELDS = {
  ...Object.fromEntries(Object.keys(VALUES).map((option) => [option, Listed])),
  target: Target,
  positive: Positive,
  threshold: Threshold,
  sheet: Sheet,
  id_column: Column,
  weights: Column,
  group_by: Column,
  order_by: Column,
  l2: Strength,
  l1: Strength,
  shrinkage: Strength,
  na_values: Words,
  classes: Words,
};
const NEED_THE_FILE = [Target, Positive, Sheet, Column];

export const hasField = (option, form) => Object.hasOwn(FIELDS, option) && Boolean(form.preview || !NEED_THE_FILE.includes(FIELDS[option]));

export function OptionField({ option, form }) {
  const onChange = (value) => form.choose(option, value);
  return html`<${FIELDS[option]} option=${option} form=${form} title=${titleOf(option)} value=${form.choices[option] ?? null} onChange=${onChange} />`;
}

export const OptionFields = ({ options, form }) => options.map((option) => html`<${OptionField} key=${option} option=${option} form=${form} />`);

// How the file was read. It lies open when there is any doubt about that.
export function ReadingFields({ form }) {
  const { input, sheets } = form.preview;
  const [isText, isSheet] = [input.format === "csv", Boolean(input.sheet)];
  const isUnusual = sheets?.length > 1 || ((isText || isSheet) && input.header_line !== 1) || !/^(utf-8|ascii|$)/.test(input.encoding ?? "");
  const applies = { sheet: sheets?.length > 1, header: isText || isSheet, encoding: isText, delimiter: isText };
  const facts = [
    isSheet ? `the sheet “${input.sheet}”` : FORMATS[input.format],
    input.encoding && `in ${input.encoding.replace(/-sig$/, "").toUpperCase()}`,
    (isText || isSheet) && (input.header_line ? `with names in line ${input.header_line}` : "with no names"),
  ];
  const isOpen = useMemo(() => isUnusual || READING_OPTIONS.some((option) => option in form.choices), [form.file]);
  return html`
    <details open=${isOpen}>
      <summary>Read as ${facts.filter(Boolean).join(", ")}</summary>
      <div class="fields"><${OptionFields} options=${READING_OPTIONS.filter((option) => applies[option] ?? true)} form=${form} /></div>
    </details>`;
}

// A value that the list lacks, as one that was set through the API, is added to it.
function Listed({ option, form, value, ...rest }) {
  const own = value !== null && !valueTitle(option, value) ? [[value, described(value)]] : [];
  return html`<${SelectField} choices=${[...VALUES[option], ...own]} value=${value} ...${rest} />`;
}

function Target({ option, form, ...rest }) {
  const title = ({ name, classes }) => (classes ? `${name} (${classes.length} classes)` : name);
  const choices = form.preview.columns.map((column) => [column.name, title(column)]);
  return html`<${SelectField} name="target" required choices=${[[null, "Choose…"], ...choices]} ...${rest} />`;
}

function Positive({ option, form, value, ...rest }) {
  return html`<${SelectField} choices=${form.classes.map((label) => [label, String(label)])} value=${form.positive} ...${rest} />`;
}

function Sheet({ option, form, value, ...rest }) {
  const { sheets, input } = form.preview;
  return html`<${SelectField} choices=${(sheets ?? []).map((name) => [name, name])} value=${value ?? input.sheet} ...${rest} />`;
}

function Column({ option, form, value, ...rest }) {
  const names = [...new Set([...form.columnNames, value ?? []].flat())];
  const unset = option === "id_column" ? "Automatic" : "None";
  return html`<${SelectField} choices=${[[null, unset], ...names.map((name) => [name, name])]} value=${value} ...${rest} />`;
}

function Strength({ option, form, ...rest }) {
  const parse = (text) => (text.trim().toLowerCase() === "auto" ? "auto" : parseNumber(text));
  return html`<${TextField} parse=${parse} placeholder="${option === "l2" ? 1 : 0}, or auto" ...${rest} />`;
}

// The list is set once the typing is done, since a new one has the file read again.
function Words({ option, form, title, value, onChange }) {
  const listed = (text) => text.split(";").map((word) => word.trim()).filter(Boolean);
  const done = ({ target }) => {
    const words = listed(target.value);
    if (words.join() !== (value ?? []).join()) onChange(words.length ? words : null);
  };
  const text = value?.join("; ") ?? "";
  return html`
    <div class="field">
      <label>${title}<input key=${text} defaultValue=${text} placeholder="Words, with ; between" onChange=${done} /></label>
    </div>`;
}

function Threshold({ title, value, onChange }) {
  const isMapping = value !== null && typeof value === "object";
  const rule = THRESHOLD_RULES.find(([name]) => (isMapping ? name in value : name === (typeof value === "number" ? "number" : value)))[0];
  const parseShare = (text) => {
    const share = parseNumber(text);
    if (share === null || share < 0 || share > 1) throw new Error("Give a number from 0 to 1.");
    return share;
  };
  const part = (name) => html`
    <${TextField} key=${name} title=${titleOf(name)} inputmode="decimal" parse=${name.startsWith("cost") ? parseCost : parseShare}
      value=${value[name]} onChange=${(own) => onChange({ ...value, [name]: own })} />`;
  return html`
    <${SelectField} title=${title} choices=${THRESHOLD_RULES} value=${rule}
      onChange=${(chosen) => onChange(THRESHOLD_RULES.find(([name]) => name === chosen)[2])} />
    ${rule === "number" && html`<${TextField} title="Least probability" inputmode="decimal" parse=${parseShare} value=${value} onChange=${onChange} />`}
    ${isMapping && Object.keys(value).map(part)}`;
}
