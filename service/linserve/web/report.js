// A version's report, and its downloads.

import { call, modelPath, save } from "./api.js";
import { Button, SelectField, TextField } from "./controls.js";
import EXPORT_FORMATS from "./export_formats.js"; // The server writes it, from its own list.
import { Loaded, Status } from "./messages.js";
import { useLoad, useTask } from "./state.js";
import { pricesOf } from "./thresholds.js";
import { VALUES, titleOf } from "./titles.js";
import { html, useState } from "./view.js";
import { causeOf, plain } from "./wording.js";

const FORMATS = [["html", "Report"], ...Object.entries(EXPORT_FORMATS).map(([name, title]) => [name, `Model as ${title}`])];

const fetchReport = (version, signal) => call(modelPath(version.model, "report"), { query: { version: version.version, ...pricesOf(version) }, signal });

export function Report({ version }) {
  const [tries, setTries] = useState(0);
  const drawing = useLoad("Drawing the report", async (signal) => reworded(await (await fetchReport(version, signal)).text(), version), [tries]);
  // It may run no script, and grows with its content so that the page scrolls as one.
  const onLoad = ({ target: frame }) => {
    const root = frame.contentDocument.documentElement;
    new ResizeObserver(() => (frame.style.height = `${root.offsetHeight + 4}px`)).observe(root);
  };
  return html`
    <${Download} version=${version} />
    <${Loaded} task=${drawing} retry=${() => setTries(tries + 1)}>
      ${(page) => html`<iframe title="Report" sandbox="allow-same-origin" srcdoc=${page} onLoad=${onLoad} />`}
    <//>`;
}

function Download({ version }) {
  const { model, version: number } = version;
  const [format, setFormat] = useState("html");
  const [sql, setSql] = useState({ dialect: null, table: null });
  const saving = useTask();
  const download = () => saving.run("Saving", async () => {
    const query = { version: number, format, ...(format === "sql" && sql) };
    save(await (format === "html" ? fetchReport(version) : call(modelPath(model, "export"), { query })), `${model}-v${number}.${format}`);
  });
  return html`
    <div class="toolbar">
      <${SelectField} title="What to download" choices=${FORMATS} value=${format} onChange=${setFormat} />
      ${format === "sql" && html`
        <${SelectField} title=${titleOf("dialect")} choices=${VALUES.dialect} value=${sql.dialect} onChange=${(dialect) => setSql({ ...sql, dialect })} />
        <${TextField} title=${titleOf("table")} placeholder=${model} value=${sql.table} onChange=${(table) => setSql({ ...sql, table })} />`}
      <${Button} onClick=${download} isBusy=${saving.doing}>Download<//>
    </div>
    <${Status} task=${saving} />`;
}

// The report names options as the API does, for those who ask the API for it. Here they get the page's titles.
function reworded(text, { warnings }) {
  const page = new DOMParser().parseFromString(text, "text/html");
  page.querySelector("h1").remove();
  page.querySelector("#own-prices")?.replaceWith("Give your own prices in the Threshold tab.");
  const bare = (sentence) => sentence.replaceAll("`", "");
  for (const item of page.querySelectorAll(".verdict li")) {
    const warning = warnings.find(({ message }) => bare(message) === bare(item.textContent));
    if (!warning) continue;
    const goals = (warning.remedies ?? []).filter(({ option }) => option).map(({ goal }) => goal);
    item.textContent = causeOf(warning) + (goals.length ? ` Use “Train again” to ${goals.join(", or to ")}.` : "");
  }
  for (const code of page.querySelectorAll("code")) {
    const following = code.nextSibling?.nodeType === Node.TEXT_NODE ? code.nextSibling : null;
    code.replaceWith(plain(`\`${code.textContent}\`${following?.data ?? ""}`));
    following?.remove();
  }
  return `<!doctype html>${page.documentElement.outerHTML}`;
}
