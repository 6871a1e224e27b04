// A file's columns, each with a few of its values and the type that it is to be learnt as.

import { Select, Table, TextField } from "./controls.js";
import { count } from "./numbers.js";
import { titleOf } from "./titles.js";
import { TYPE_OPTIONS } from "./training_form.js";
import { html, useState } from "./view.js";
import { plain } from "./wording.js";

const MOST_LISTED = 60;
const TYPES = Object.entries(TYPE_OPTIONS).map(([type, option]) => [type, titleOf(option)]);

// The table already tells of the columns that are left out.
export const withoutLeftOut = (warnings) => warnings.filter(({ code }) => code !== "ignored_column");

export function Columns({ form }) {
  const [sought, setSought] = useState(null);
  const { columns } = form.preview;
  const isWide = columns.length > MOST_LISTED;
  const found = columns.filter(({ name }) => !isWide || name.toLowerCase().includes(sought?.toLowerCase() ?? ""));
  const listed = found.slice(0, MOST_LISTED);
  const isTarget = ({ name }) => name === form.choices.target;
  const cells = (column) => [
    column.name,
    html`<span class="quiet values">${column.values.join(" · ")}</span>`,
    ...(isTarget(column) ? [html`<b>To predict</b>`, null] : [html`<${Type} form=${form} column=${column} />`, html`<${Segment} form=${form} name=${column.name} />`]),
  ];
  const rowClass = (row) => (isTarget(listed[row]) ? "marked" : form.typeOf(listed[row]) === "ignored" ? "faint" : null);
  return html`
    <h3>Columns</h3>
    <p class="quiet">Change a type that is wrong, or leave a column out. For a segment, the report also gives the figures of each value.</p>
    ${isWide && html`<div class="fields"><${TextField} title="Find a column" type="search" value=${sought} onChange=${setSought} /></div>`}
    <${Table} class="columns" headers=${["Column", "Values", "Type", titleOf("segment_by")]} rows=${listed.map(cells)} rowClass=${rowClass} />
    ${found.length > listed.length && html`<p class="quiet">${count(found.length - listed.length)} more are not listed. Find one by its name.</p>`}`;
}

function Type({ form, column }) {
  const type = form.typeOf(column);
  const own = { vector: [["vector", "Vector"]], null: [[null, column.reason ? "Unreadable" : "Automatic"]] }[column.type] ?? [];
  return html`
    <${Select} aria-label="Type of ${column.name}" choices=${[...own, ...TYPES]} value=${type}
      onChange=${(chosen) => form.setType(column.name, chosen)} />
    ${type === column.type && column.reason && html`<span class=${type ? "quiet" : "fault"}>${plain(column.reason)}</span>`}`;
}

function Segment({ form, name }) {
  const chosen = form.choices.segment_by ?? [];
  const toggle = ({ target }) => form.choose("segment_by", target.checked ? [...chosen, name] : chosen.filter((own) => own !== name));
  return html`
    <label class="check">
      <input type="checkbox" aria-label="Segment by ${name}" checked=${chosen.includes(name)} onChange=${toggle} /><span>Segment</span>
    </label>`;
}
