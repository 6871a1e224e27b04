// Sending a file of what really happened, to be joined to the logged predictions.

import { ask, modelPath } from "./api.js";
import { DropZone, SelectField } from "./controls.js";
import { FileForm } from "./file_form.js";
import { Status, Warnings } from "./messages.js";
import { count, counted } from "./numbers.js";
import { OptionField, ReadingFields } from "./option_fields.js";
import { Task, forget, kept, refresh } from "./state.js";
import { html } from "./view.js";

class OutcomesForm extends FileForm {
  sending = new Task();

  constructor(model) {
    super();
    this.model = model;
  }

  open(file) {
    this.file = file;
    this.choices = {};
    this.reading.clear();
    this.send();
  }

  choose(option, value) {
    super.choose(option, value);
    this.send();
  }

  send() {
    this.sendThenPreview(this.sending, "Joining the outcomes", async (signal) => {
      const joined = await ask(modelPath(this.model, "outcomes"), { file: this.file, query: this.choices, signal });
      refresh();
      return joined;
    });
  }
}

export const forgetOutcomes = (name) => forget(["outcomes", name]);

export function Outcomes({ name, versions }) {
  const form = kept(["outcomes", name], () => new OutcomesForm(name));
  const { target } = versions.find(({ live }) => live) ?? versions.at(-1);
  const { result: joined, error } = form.sending;
  const isInDoubt = form.preview && (error || joined?.unmatched > 0 || Object.keys(form.choices).length > 0);
  return html`
    <section>
      <h2>Outcomes</h2>
      <${DropZone} file=${form.file} onFile=${(file) => form.open(file)}>Drop a file with each row's ID and its true ${target ?? "label"} here<//>
      <${Status} task=${form.sending} retry=${() => form.send()} />
      ${joined && html`
        <div class=${joined.matched ? "done" : "notice"} role="status">
          <p>${counted(joined.matched, "outcome")} matched a logged prediction${joined.unmatched > 0 && `, and ${count(joined.unmatched)} did not`}.</p>
        </div>
        <${Warnings} warnings=${joined.warnings} />`}
      ${isInDoubt && html`
        <div class="fields">
          <${OptionField} option="id_column" form=${form} />
          <${SelectField} title="Column of outcomes" choices=${[[null, "Automatic"], ...form.columnNames.map((own) => [own, own])]}
            value=${form.choices.target} onChange=${(chosen) => form.choose("target", chosen)} />
        </div>`}
      ${form.preview && html`<${ReadingFields} form=${form} />`}
    </section>`;
}
