// From a file to a new version, or to a comparison of the kinds.

import { ask } from "./api.js";
import { Columns, withoutLeftOut } from "./columns.js";
import { Comparison } from "./comparison.js";
import { Button, DropZone, SelectField, TextField } from "./controls.js";
import { READING_OPTIONS, pick } from "./file_form.js";
import { Loaded, Status, Warnings } from "./messages.js";
import { counted } from "./numbers.js";
import { OptionFields, ReadingFields } from "./option_fields.js";
import { refresh, useFreshLoad } from "./state.js";
import { VALUES, described, titleOf } from "./titles.js";
import { formToTrain } from "./training_form.js";
import { html, useLayoutEffect, useRef } from "./view.js";

const MAIN_OPTIONS = ["kind", "flexible", "holdout"];
const MORE_OPTIONS = ["l2", "firth", "class_weight", "calibration", "far_values", "id_column", "weights", "group_by", "order_by"];
const SHOWN_OPTIONS = ["target", "positive", "threshold", "segment_by", ...MAIN_OPTIONS, ...MORE_OPTIONS, ...READING_OPTIONS];
const NAME = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}_.-]*$/u;

export function TrainAgain({ version }) {
  const form = formToTrain(version);
  const listing = useFreshLoad("Loading", (signal) => ask("models", { signal }));
  const advice = withoutLeftOut(version.warnings).filter(({ remedies }) => remedies?.some(({ option }) => form.takes(option)));
  const { threshold } = form.choices;
  const hasNewThreshold = typeof threshold === "number" && threshold !== version.threshold;
  return html`
    <section>
      <p class="lead">
        It starts from the choices of version ${version.version}${hasNewThreshold && `, but with a threshold of ${threshold}`}.
        ${!form.file && " The server keeps no training rows, so choose the file."}
      </p>
      <${Loaded} task=${listing} retry=${refresh}>${({ models }) => html`<${Training} form=${form} models=${models} advice=${advice} />`}<//>
    </section>`;
}

export function Training({ form, models, advice = [] }) {
  const { file, preview, reading } = form;
  return html`
    <${DropZone} file=${file} onFile=${(chosen) => form.open(chosen)}>Drop a CSV, Excel, Parquet or JSON file here<//>
    ${!preview && html`<${Status} task=${reading} form=${form} retry=${() => form.read()} />`}
    ${!preview && reading.error?.code && html`<${ReadingRescue} form=${form} />`}
    ${preview && html`<${Choices} form=${form} models=${models} advice=${advice} />`}`;
}

// For a file that couldn't be read: the choices that might mend that, or that may have caused it.
function ReadingRescue({ form }) {
  const { code, option: atFault, remedies = [] } = form.reading.error;
  const offered = ["unreadable_file", "invalid_rows"].includes(code) ? ["header", "encoding", "delimiter"] : [];
  return html`
    <div class="fields"><${OptionFields} form=${form} options=${offered.filter((own) => !remedies.some(({ option }) => option === own))} /></div>
    <${Settings} form=${form} options=${Object.keys(pick(form.choices, [...READING_OPTIONS, atFault])).filter((own) => !offered.includes(own))} />`;
}

function Choices({ form, models, advice }) {
  const { preview, training, comparison } = form;
  const element = useRef();
  useLayoutEffect(() => {
    if (form.choices.target) return;
    element.current.querySelector("[name=target]").focus({ preventScroll: true });
    element.current.closest("section").scrollIntoView();
  }, []);
  const areValid = (selector) => [...element.current.querySelectorAll(selector)].every((control) => {
    if (!control.checkValidity()) control.closest("details")?.setAttribute("open", "");
    return control.reportValidity();
  });
  const train = () => areValid("input, select") && form.train(models);
  const compare = () => areValid(":is(input, select):not(.release *)") && form.compare();
  const trainCandidate = ({ kind, options }) => {
    form.choose("kind", kind);
    if (options.flexible !== form.choices.flexible) form.choose("flexible", options.flexible ?? null);
    train();
  };
  // Enter in a field must not make a version go live.
  const onSubmit = (event) => event.preventDefault();
  const ofTwoClasses = (option) => (form.classes.length === 2 ? [option] : []);
  return html`
    <form ref=${element} onSubmit=${onSubmit} aria-busy=${Boolean(form.reading.doing)}>
      <p>It has ${counted(preview.n_rows, "row")} and ${counted(preview.columns.length, "column")}.</p>
      <${Warnings} warnings=${preview.warnings} />
      <${ReadingFields} form=${form} />
      <div class="fields"><${OptionFields} options=${["target", ...ofTwoClasses("positive")]} form=${form} /></div>
      ${advice.length > 0 && html`<h3>What the report advises</h3><${Warnings} warnings=${advice} form=${form} />`}
      <${Columns} form=${form} />
      <h3>The model</h3>
      <div class="fields"><${OptionFields} options=${[...MAIN_OPTIONS, ...ofTwoClasses("threshold")]} form=${form} /></div>
      <details open=${MORE_OPTIONS.some((option) => option in (form.earlier?.choices ?? {}))}>
        <summary>More options</summary>
        <div class="fields"><${OptionFields} options=${MORE_OPTIONS} form=${form} /></div>
      </details>
      <${Settings} form=${form} options=${Object.keys(form.choices).filter((option) => !SHOWN_OPTIONS.includes(option))} />
      <${Release} form=${form} ...${form.release(models)} />
      <div class="actions">
        <${Button} class="primary" onClick=${train} isBusy=${training.doing}>Train<//>
        <${Button} onClick=${compare} isBusy=${comparison.doing}>Compare kinds<//>
      </div>
      <${Status} task=${training} form=${form} retry=${train} />
      <${Status} task=${comparison} form=${form} retry=${compare} />
      ${comparison.result && html`<${Comparison} comparison=${comparison.result} form=${form} onTrain=${trainCandidate} />`}
    </form>`;
}

// Choices that have no control in view, each of which can be undone.
function Settings({ form, options }) {
  return options.length > 0 && html`
    <ul class="settings" aria-label="Other choices">
      ${options.map((option) => html`
        <li key=${option}>
          ${titleOf(option)}: ${described(form.choices[option])}
          <${Button} aria-label="Undo ${titleOf(option)}" onClick=${() => form.choose(option, null)}>Undo<//>
        </li>`)}
    </ul>`;
}

function Release({ form, isTaken, otherTarget, promote }) {
  const parseName = (text) => {
    if (!NAME.test(text.trim())) throw new Error("Use letters and digits, and after the first, also - _ and .");
    return text.trim().normalize("NFC");
  };
  const hint = [
    isTaken && form.name !== form.earlier?.model && "A model of this name exists.",
    otherTarget && `Its live version predicts “${otherTarget}”.`,
  ].filter(Boolean).join(" ") || null;
  return html`
    <div class="fields release">
      <${TextField} title="Model name" required maxlength="64" autocapitalize="off" parse=${parseName} hint=${hint}
        value=${form.name} onChange=${(name) => form.rename(name)} />
      ${isTaken && html`
        <${SelectField} title=${titleOf("promote")} required choices=${[[null, "Choose…"], ...VALUES.promote]}
          value=${promote} onChange=${(chosen) => form.setPromote(chosen)} />`}
    </div>`;
}
