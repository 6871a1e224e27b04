// The small parts that every screen is made of.

import { html, useId, useLayoutEffect, useRef, useState } from "./view.js";

export function link(name, tab, version) {
  return `#/models/${encodeURIComponent(name)}/${tab}${version ? `/${version}` : ""}`;
}

export const Badge = ({ tone = "", children }) => html` <span class="badge ${tone}">${children}</span>`;

// A double click counts once, since its second half may land on a button that the first has changed.
export function Button({ onClick, isBusy, ...rest }) {
  const click = (event) => event.detail > 1 || isBusy || onClick(event);
  return html`<button type="button" aria-disabled=${Boolean(isBusy)} onClick=${click} ...${rest} />`;
}

// `choices` are values with their titles. A value may be of any type, and null stands for none.
export function Select({ choices, value = null, onChange, ...rest }) {
  const text = (own) => (typeof own === "object" ? (own ? JSON.stringify(own) : "") : String(own));
  return html`
    <select value=${text(value)} onChange=${({ target }) => onChange(choices[target.selectedIndex][0])} ...${rest}>
      ${choices.map(([own, title]) => html`<option value=${text(own)}>${title}</option>`)}
    </select>`;
}

export function SelectField({ title, ...rest }) {
  const id = useId();
  return html`<div class="field"><label for=${id}>${title}</label><${Select} id=${id} ...${rest} /></div>`;
}

// Gives `onChange` what `parse` makes of the text. If that throws, the fault is shown and goes to `onFault`.
export function TextField({ title, value, onChange, onFault, parse = (text) => text || null, tag = "input", hint, ...rest }) {
  const [id, input] = [useId(), useRef()];
  const [typed, setTyped] = useState(null);
  // What was typed stays as it was typed, until the value is changed from elsewhere.
  const { text, fault } = typed && Object.is(typed.value, value) ? typed : { text: String(value ?? "") };
  useLayoutEffect(() => input.current.setCustomValidity(fault ?? ""), [fault]);
  const onInput = ({ target: { value: text } }) => {
    let parsed;
    try {
      parsed = parse(text);
    } catch (error) {
      setTyped({ text, value, fault: error.message });
      return onFault?.(error);
    }
    setTyped({ text, value: parsed });
    onChange(parsed);
  };
  const note = fault ?? hint;
  return html`
    <div class="field">
      <label for=${id}>${title}</label>
      <${tag} id=${id} ref=${input} value=${text} onInput=${onInput} autocomplete="off"
        aria-invalid=${Boolean(fault)} aria-describedby=${note && `${id}-note`} ...${rest} />
      ${note && html`<p id="${id}-note" class=${fault ? "fault" : "quiet"} role=${fault && "alert"}>${note}</p>`}
    </div>`;
}

// Each row is its cells, of which the first names it, and may have a note beneath. On a phone, the
// class `cards` sets each row as a card.
export function Table({ headers, rows, notes = [], rowClass = () => null, ...rest }) {
  return html`
    <div class="scroll">
      <table ...${rest}>
        <thead><tr>${headers.map((header) => html`<th scope="col">${header}</th>`)}</tr></thead>
        <tbody>
          ${rows.map(([name, ...cells], row) => html`
            <tr class=${rowClass(row)}>
              <th scope="row">${name}</th>
              ${cells.map((cell, column) => html`<td data-title=${headers[column + 1]}>${cell}</td>`)}
            </tr>
            ${notes[row] && html`<tr class="note"><td colspan=${headers.length}>${notes[row]}</td></tr>`}`)}
        </tbody>
      </table>
    </div>`;
}

export const Figures = ({ figures }) => html`
  <dl class="figures">${figures.map(([title, value]) => html`<div><dt>${title}</dt><dd>${value}</dd></div>`)}</dl>`;

export function DropZone({ file, onFile, children }) {
  const [isOver, setOver] = useState(false);
  const onChange = ({ target }) => {
    const [chosen] = target.files;
    // Otherwise a file that was corrected and chosen again would count as no change.
    target.value = "";
    if (chosen) onFile(chosen);
  };
  const onDrop = ({ dataTransfer: { files } }) => {
    setOver(false);
    if (files.length) onFile(files[0]);
  };
  return html`
    <label class="drop ${isOver ? "over" : ""} ${file ? "filled" : ""}"
      onDragOver=${() => setOver(true)} onDragLeave=${() => setOver(false)} onDrop=${onDrop}>
      <span>${file ? file.name : children}</span>
      <span class="button">${file ? "Choose another file" : "Choose a file"}</span>
      <input type="file" onChange=${onChange} />
    </label>`;
}
