// One model: its report, its scores and its versions.

import { ask, call, modelPath, save } from "./api.js";
import { actions, badge, button, dropZone, field, h, link, quiet, select, statusArea } from "./dom.js";
import EXPORT_FORMATS from "./export_formats.js"; // The server writes it, from its own list.
import { entryTable } from "./home.js";
import { rowForm } from "./row.js";

const TABS = { report: ["Report", report], try: ["Try a row", tryRow], score: ["Score a file", scoreFile], versions: ["Versions", releases] };
const WARNINGS = {
  unseen_category: "Some cells hold a level that training saw seldom or never.",
  blank_values: "Some columns have far more blanks than in training. Check that they are still filled in.",
  out_of_range: "Some numbers are far beyond those in training. Check their units, and look for codes such as 999.",
  merged_spellings: "Some names or levels were spelt differently from training, and were matched.",
  totals_row: "The last rows look like totals, and were scored too.",
  empty_rows: "Empty rows were passed over.",
  footer_notes: "Notes beneath the table were passed over.",
  header_rows: "Several rows were taken for the header.",
  other_sheets: "The workbook has another sheet that could have been meant.",
};

export async function modelPage(name, tab, number) {
  const { versions } = await ask(modelPath(name, "versions"));
  const shown = number ? versions.find(({ version }) => version === +number) : versions.find(({ live }) => live) ?? versions.at(-1);
  if (!shown) throw new Error(`${name} has no version ${number}.`);
  if (!Object.hasOwn(TABS, tab)) tab = "report";
  // The versions tab is where the live one changes, so its links follow that.
  const pinned = tab === "versions" ? null : number;
  return [
    h("h1", {}, name, h("span", { class: "quiet" }, ` version ${shown.version}`), badge(shown.live)),
    h("nav", { class: "tabs", "aria-label": "Model" }, Object.entries(TABS).map(([key, [title]]) => (
      h("a", { href: link(name, key, key !== "versions" && pinned), "aria-current": key === tab && "page" }, title)
    ))),
    await TABS[tab][1](shown, versions),
  ];
}

function report({ model, version, classes }) {
  const [status, saving] = [statusArea(), statusArea()];
  const format = select({}, [["html", "Report"], ...Object.entries(EXPORT_FORMATS).map(([name, title]) => [name, `Model as ${title}`])]);
  const price = (name) => h("input", { name, type: "number", min: 0, step: "any" });
  const fetchReport = () => call(modelPath(model, "report"), { query: { version, ...Object.fromEntries(new FormData(prices)) } });
  const draw = () => status.run("Drawing the report", async () => frame(await (await fetchReport()).text()));
  const prices = h("form", { class: "actions", onsubmit: (event) => { event.preventDefault(); draw(); } },
    field("Cost of a false alarm", price("cost_fp")), field("Cost of a miss", price("cost_fn")), h("button", {}, "Redraw"));
  const pricing = h("details", { hidden: classes?.length !== 2 }, h("summary", {}, "Price the thresholds"), prices);
  const download = () => saving.run("Saving", async () => {
    const query = { version, format: format.value };
    const response = await (format.value === "html" ? fetchReport() : call(modelPath(model, "export"), { query }));
    save(await response.blob(), `${model}-v${version}.${format.value}`);
  });
  format.ariaLabel = "What to download";
  draw();
  return h("div", {}, h("div", { class: "toolbar" }, actions(format, button("Download", download)), pricing), saving, status);
}

// It may run no script, and grows with its content so that the page scrolls as one.
function frame(page) {
  const element = h("iframe", { title: "Report", sandbox: "allow-same-origin", srcdoc: page });
  element.onload = () => {
    const root = element.contentDocument.documentElement;
    new ResizeObserver(() => (element.style.height = `${root.offsetHeight + 4}px`)).observe(root);
  };
  return element;
}

async function tryRow({ model, version }) {
  return rowForm(await ask(modelPath(model), { query: { version } }));
}

function scoreFile({ model, version }) {
  const status = statusArea();
  const score = (file) => status.run("Scoring", async () => {
    const response = await call(modelPath(model, "predict_proba"), { file, query: { version }, headers: { Accept: "text/csv" } });
    const [blob, name] = [await response.blob(), `${file.name.replace(/\.[^.]*$/, "")}-scores.csv`];
    const codes = response.headers.get("Linserve-Warnings")?.split(", ") ?? [];
    save(blob, name);
    return [
      h("p", {}, `Version ${version} scored ${file.name}. The scores are in ${name}.`),
      h("ul", {}, codes.map((code) => h("li", {}, WARNINGS[code] ?? code))),
      button("Download again", () => save(blob, name)),
    ];
  });
  return h("section", {},
    dropZone("Drop a file with the model's columns here", score),
    quiet("You get a CSV with a line for each row: its ID if it has one, the prediction and the probabilities."),
    status);
}

function releases({ model }, versions) {
  const status = statusArea();
  const release = (path, request) => status.run("Switching", async () => {
    await call(modelPath(model, path), request);
    dispatchEvent(new Event("hashchange"));
  });
  return h("section", {},
    entryTable("Version", versions.toReversed(),
      ({ version }) => h("a", { href: link(model, "report", version) }, `Version ${version}`),
      ({ version, live }) => !live && button(`Make ${version} live`, () => release("live", { method: "PUT", json: { version } }))),
    actions(button("Roll back", () => release("rollback", { method: "POST" }))),
    quiet("Callers get the live version at once. Rolling back returns to the one that was live before."),
    status);
}
