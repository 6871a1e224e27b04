// From a file to a new version, or to a comparison of the kinds.

import { ask, modelPath, runJob } from "./api.js";
import {
  actions, button, count, dropZone, field, figure, h, link, options, percent, quiet, select, statusArea,
  submit, table, warningList,
} from "./dom.js";
import { worded } from "./remedies.js";

const KINDS = [["", "Automatic"], ["logistic", "Logistic"], ["softmax", "Softmax"], ["lda", "LDA"]];
const SHAPES = [["", "Straight lines"], ["true", "Flexible"]];

export function trainingForm(takenNames) {
  const [place, status] = [h("div"), statusArea()];
  const read = (file, sheet) => status.run("Reading", async () => {
    place.replaceChildren();
    place.append(form(file, await ask("preview", { file, query: { sheet: sheet ?? "" } }), takenNames, status, read));
    place.querySelector("[name=target]").focus();
  });
  const zone = dropZone("Drop a CSV, Excel, Parquet or JSON file here", read);
  return h("section", {}, h("h2", {}, "Train a model"), zone, place, status);
}

function form(file, { columns, n_rows, sheets, input }, takenNames, status, read) {
  const sheet = sheets?.length > 1 && select({ name: "sheet", onchange: () => read(file, sheet.value) }, sheets);
  if (sheet) sheet.value = input.sheet;
  const describe = ({ name, classes }) => (classes ? `${name} (${classes.length} classes)` : name);
  const target = select({ name: "target", required: true }, [["", "Choose…"], ...columns.map((c) => [c.name, describe(c)])]);
  const positive = select({ name: "positive" }, []);
  const kind = select({ name: "kind" }, KINDS);
  const name = h("input", { required: true, maxlength: 64, pattern: "[\\p{L}\\p{N}][\\p{L}\\p{M}\\p{N}_.\\-]*", title: "Letters, digits, -, _ and ." });
  const promote = select({}, [["", "Unless it is broken"], ["true", "In any case"], ["if_better", "If it is clearly better"], ["false", "Not yet"]]);
  const ignore = select({ name: "ignore", multiple: true, size: 5 }, columns.map((c) => c.name));
  const [positiveField, promoteField] = [field("Class to detect", positive), field("This model exists. Replace its live version", promote)];

  target.onchange = () => {
    const values = columns.find((c) => c.name === target.value)?.classes?.map(String) ?? [];
    // The rarer of two is nearly always the one of interest.
    positive.replaceChildren(...options(values.length === 2 ? values.toReversed() : []));
    positiveField.hidden = values.length !== 2;
  };
  name.oninput = () => (promoteField.hidden = !takenNames.includes(name.value));
  name.value = file.name.replace(/\.[^.]*(\.gz|\.zip)?$/, "").replace(/[^\p{L}\p{M}\p{N}_.-]+/gu, "-").replace(/^[_.-]+|-+$/g, "").slice(0, 64);
  target.onchange();
  name.oninput();

  const more = [
    field("Columns to leave out", ignore),
    field("Fit", select({ name: "firth" }, [["", "With a penalty"], ["true", "With intervals (Firth)"]])),
    field("Penalty (l2)", h("input", { name: "l2", placeholder: "1", inputmode: "decimal" })),
    field("Threshold", select({ name: "threshold" }, [["", "0.5"], ["f1", "The best F1"]])),
    field("Decimal mark", select({ name: "decimal" }, [["", "Detect"], [".", "Point"], [",", "Comma"]])),
  ];
  const query = () => ({ ...Object.fromEntries(new FormData(element)), ignore: [...ignore.selectedOptions].map((o) => o.value) });

  const train = (chosen) => element.reportValidity() && status.run("Training", async (onProgress) => {
    const request = { file, query: { ...query(), ...chosen, promote: promoteField.hidden ? "" : promote.value } };
    const version = await runJob(modelPath(name.value, "train"), request, onProgress);
    if (element.isConnected) location.hash = link(version.model, "report", version.version);
  });
  const compare = () => element.reportValidity() && status.run("Comparing", async () => (
    sideBySide(await ask("compare", { file, query: { ...query(), kind: "", flexible: "" } }), train)
  ));

  const element = h("form", { onsubmit: (event) => { event.preventDefault(); train(); }, onchange: status.clear },
    quiet(`${file.name} has ${count(n_rows)} rows and ${count(columns.length)} columns.`),
    h("div", { class: "fields" }, sheet && field("Sheet", sheet), field("Column to predict", target), positiveField, field("Model name", name), field("Kind", kind), field("Shape", select({ name: "flexible" }, SHAPES)), promoteField),
    h("details", {}, h("summary", {}, "More options"), h("div", { class: "fields" }, more)),
    actions(submit("Train"), button("Compare kinds", compare)));
  return element;
}

function sideBySide({ verdict, candidates, plot, warnings }, train) {
  const row = (title, cell) => [title, ...candidates.map(cell)];
  return [
    h("p", {}, verdict),
    table(["Figure", ...candidates.map(({ name }) => name)], [
      row("AUC", (c) => figure(c.auc)),
      row("Its 95% interval", (c) => c.intervals.auc?.map(figure).join(" to ") ?? "–"),
      row("Accuracy", (c) => percent(c.accuracy)),
      row("Precision", (c) => percent(c.precision)),
      row("Recall", (c) => percent(c.recall)),
      row("Log loss", (c) => figure(c.log_loss)),
      row("", ({ name, kind, options }) => button(`Train ${name}`, () => train({ kind, flexible: options.flexible ?? "" }))),
    ]),
    plot && h("img", { src: `data:image/svg+xml,${encodeURIComponent(plot)}`, alt: "Each kind's decision boundary", style: "width: 100%; max-width: 29rem" }),
    warningList([...warnings, ...candidates.flatMap((c) => c.warnings.map((w) => ({ message: `${c.name}: ${worded(w)}` })))]),
  ];
}
