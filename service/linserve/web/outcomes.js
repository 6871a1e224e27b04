// Sending a file of what really happened, to be joined to the logged predictions.

import { ask, modelPath } from "./api.js";
import { Button, DropZone, SelectField, TextField } from "./controls.js";
import { FileForm, READING_OPTIONS } from "./file_form.js";
import { Status, Warnings } from "./messages.js";
import { count, counted } from "./numbers.js";
import { OptionField, ReadingFields } from "./option_fields.js";
import { Task, forget, kept, refresh } from "./state.js";
import { titleOf } from "./titles.js";
import { html } from "./view.js";

const BEFORE_HINT = "Give a day if the same IDs have been scored again since the outcomes came about. Otherwise each joins its ID's latest prediction.";

// An outcome can't be taken back, so nothing is sent until the choices are made.
class OutcomesForm extends FileForm {
  sending = new Task();

  constructor(model) {
    super();
    this.model = model;
  }

  // `target` helps to find a workbook's sheet.
  open(file, target) {
    Object.assign(this, { file, target, choices: {} });
    this.sending.clear();
    this.reading.clear();
    this.read();
  }

  read() {
    this.reading.run("Reading", (signal) => this.askForPreview({ target: this.target }, signal));
  }

  choose(option, value) {
    super.choose(option, value);
    if (!this.sending.doing) this.sending.clear();
    if (READING_OPTIONS.includes(option)) this.read();
  }

  send() {
    const { before } = this.choices;
    // The day starts at the user's own midnight.
    const query = { sheet: this.preview.input.sheet, ...this.choices, before: before && new Date(`${before}T00:00`).toISOString() };
    this.sending.run("Joining the outcomes", () => ask(modelPath(this.model, "outcomes"), { file: this.file, query }).finally(refresh));
  }
}

export const forgetOutcomes = (name) => forget(["outcomes", name]);

export function Outcomes({ name, target }) {
  const form = kept(["outcomes", name], () => new OutcomesForm(name));
  return html`
    <section>
      <h2>Outcomes</h2>
      <${DropZone} file=${form.file} onFile=${(file) => form.open(file, target)}>Drop a file with each row's ID and its true ${target ?? "label"} here<//>
      ${form.preview ? html`<${Joining} form=${form} />` : html`<${Status} task=${form.reading} form=${form} retry=${() => form.read()} />`}
    </section>`;
}

function Joining({ form }) {
  const { preview, choices, sending, reading } = form;
  const joined = !sending.doing && sending.result;
  const send = ({ target: button }) => button.form.reportValidity() && form.send();
  return html`
    <form onSubmit=${(event) => event.preventDefault()}>
      <p>It has ${counted(preview.n_rows, "row")}.</p>
      <${ReadingFields} form=${form} />
      <div class="fields">
        <${OptionField} option="id_column" form=${form} />
        <${SelectField} title="Column of outcomes" choices=${[[null, "Automatic"], ...form.columnNames.map((own) => [own, own])]}
          value=${choices.target} onChange=${(chosen) => form.choose("target", chosen)} />
        <${TextField} title=${titleOf("before")} type="date" max="9999-12-31" hint=${BEFORE_HINT}
          value=${choices.before ?? null} onChange=${(day) => form.choose("before", day)} />
      </div>
      <div class="actions"><${Button} class="primary" isBusy=${sending.doing || reading.doing} onClick=${send}>Join the outcomes<//></div>
      <${Status} task=${sending} form=${form} />
      ${joined && html`
        <div class=${joined.matched ? "done" : "notice"} role="status">
          <p>${counted(joined.matched, "outcome")} matched a logged prediction${joined.unmatched > 0 && `, and ${count(joined.unmatched)} did not`}.</p>
        </div>
        <${Warnings} warnings=${joined.warnings} />`}
    </form>`;
}
