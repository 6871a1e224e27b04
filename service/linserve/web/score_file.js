// Scoring a file: what was scored, what was odd about it, the highest scores, and the download.

import { ask, modelPath, save } from "./api.js";
import { Button, DropZone, Table } from "./controls.js";
import { FileForm, pick } from "./file_form.js";
import { Status, Warnings } from "./messages.js";
import { count, counted, percent, significant } from "./numbers.js";
import { OptionField, ReadingFields } from "./option_fields.js";
import { isNumbered, rowNumbers, scoresFile } from "./scores_file.js";
import { Task, kept } from "./state.js";
import { html, useMemo } from "./view.js";

const MOST_LISTED = 10;

export const formToScore = (version) => kept(["score", version.model, version.version], () => new ScoringForm(version));

class ScoringForm extends FileForm {
  scoring = new Task();

  constructor(version) {
    super();
    this.version = version;
  }

  takes(option) {
    return super.takes(option) || option === "id_column";
  }

  open(file) {
    this.file = file;
    this.choices = pick(this.choices, ["threshold"]);
    this.reading.clear();
    this.score();
  }

  choose(option, value) {
    super.choose(option, value);
    if (this.file) this.score();
  }

  score() {
    const { model, version } = this.version;
    this.scoring.clear();
    this.scoring.run("Scoring", async (signal) => {
      let scores;
      try {
        return (scores = await ask(modelPath(model, "predict_proba"), { file: this.file, query: { version, ...this.choices }, signal }));
      } finally {
        // The preview gives the lists of sheets and columns. It comes second, as the model picks the sheet.
        const sheet = scores?.input?.sheet;
        if (!signal.aborted) this.reading.run("Reading", (own) => this.askForPreview(sheet && { sheet }, own));
      }
    });
  }
}

export function ScoreFile({ version }) {
  const form = formToScore(version);
  const { threshold } = form.choices;
  return html`
    <section>
      <${DropZone} file=${form.file} onFile=${(file) => form.open(file)}>Drop a file with the model's columns here<//>
      ${!form.file && html`<p class="quiet">You get a CSV with a line for each row: its ID or number, the prediction and the probabilities.</p>`}
      ${threshold !== undefined && html`
        <ul class="settings">
          <li>Threshold: ${significant(threshold)}, in place of the version's ${significant(version.threshold)} <${Button} onClick=${() => form.choose("threshold", null)}>Undo<//></li>
        </ul>`}
      <${Status} task=${form.scoring} form=${form} retry=${() => form.scoring.doing || form.score()} />
      ${form.scoring.result && html`<${Scores} form=${form} scores=${form.scoring.result} />`}
      ${form.preview && html`<${ReadingFields} form=${form} />`}
    </section>`;
}

function Scores({ form, scores }) {
  const { version, file } = form;
  const { predictions, classes, input, warnings } = scores;
  const { headers, rows } = useMemo(() => highest(scores, version.positive), [scores]);
  const tally = useMemo(() => predictions.reduce((sums, label) => sums.set(label, (sums.get(label) ?? 0) + 1), new Map()), [scores]);
  const commonest = [...tally].sort(([, a], [, b]) => b - a).slice(0, MOST_LISTED);
  const download = () => save(scoresFile(scores), `${file.name.replace(/\.[^.]*$/, "")}-scores.csv`);
  return html`
    <div role="region" aria-label="Scores">
      <h2>Version ${scores.version} scored ${counted(predictions.length, "row")}${input?.sheet && ` of the sheet “${input.sheet}”`}</h2>
      <p>
        It answers ${commonest.map(([label, nRows]) => `“${label}” for ${count(nRows)}`).join(", ")}${tally.size > MOST_LISTED && ", and others"}.
      </p>
      <div class="actions"><${Button} class="primary" onClick=${download}>Download the scores<//></div>
      <${Warnings} warnings=${warnings} form=${form} />
      <${Identity} form=${form} scores=${scores} />
      <h3>${classes.length === 2 ? `The highest scores of “${version.positive}”` : "The surest answers"}</h3>
      <${Table} class="highest" headers=${headers} rows=${rows} />
    </div>`;
}

// Says how the rows are told apart, where that is not by the model's own ID column.
function Identity({ form, scores }) {
  const expected = form.version.id_column;
  if (!isNumbered(scores) && !form.choices.id_column) return null;
  let sentence = "The rows have no ID, so they are numbered in the order of the file.";
  if (scores.id_column) sentence = isNumbered(scores) && `Some rows have no '${scores.id_column}' of their own, so the rows are also numbered in the order of the file.`;
  else if (expected) sentence = `The file has no column '${expected}', which was the ID in training, so the rows are numbered in the order of the file. If the column has another name now, choose it.`;
  return html`
    <div class=${sentence && expected ? "notice" : null}>
      ${sentence && html`<p>${sentence}</p>`}
      ${scores.ids && !scores.id_column && html`<p>The log has given each row an ID, by which to send its outcome. It is in the download.</p>`}
      ${form.preview && html`<div class="fields"><${OptionField} option="id_column" form=${form} /></div>`}
    </div>`;
}

// Of the positive class, or with more classes than two, of each row's answer.
function highest(scores, positive) {
  const { ids, id_column, classes, predictions, probabilities } = scores;
  const score = (index) => probabilities[index][classes.indexOf(positive ?? predictions[index])];
  const ranked = [];
  for (const index of predictions.keys()) {
    if (ranked.length === MOST_LISTED && score(index) <= score(ranked.at(-1))) continue;
    ranked.push(index);
    ranked.sort((a, b) => score(b) - score(a)).splice(MOST_LISTED);
  }
  const numbers = rowNumbers(scores);
  return {
    headers: ["Row", id_column ? html`<span class="name">${id_column}</span>` : [], "Answer", "Probability"].flat(),
    rows: ranked.map((index) => [
      count(numbers[index]),
      ...(id_column ? [html`<span class="name">${String(ids[index] ?? "")}</span>`] : []),
      html`<span class="name">${String(predictions[index])}</span>`,
      percent(score(index)),
    ]),
  };
}
