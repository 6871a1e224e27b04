// The list of models, above the form that makes one.

import { ask, modelPath } from "./api.js";
import { Badge, Button, Table, link } from "./controls.js";
import { ENTRY_HEADERS, entryCells } from "./entries.js";
import { runJob } from "./jobs.js";
import { Loaded, Status } from "./messages.js";
import { refresh, useFreshLoad, useTask } from "./state.js";
import { Training } from "./training.js";
import { formToTrain } from "./training_form.js";
import { html } from "./view.js";

export function Home() {
  const listing = useFreshLoad("Loading", (signal) => ask("models", { signal }));
  const cells = (entry) => [
    html`<a href=${link(entry.model, "report", !entry.live && entry.version)}>${entry.model}</a> v${entry.version}${!entry.live && html`<${Badge} tone="off">not live<//>`}`,
    ...entryCells(entry),
  ];
  return html`
    <div class="title">
      <h1 tabindex="-1">Models</h1>
      ${listing.result?.models.length > 1 && html`<${Button} onClick=${() => document.querySelector("input[type=file]").click()}>Train a model<//>`}
    </div>
    <${Loaded} task=${listing} retry=${refresh}>${({ models }) => html`
      <section>
        ${models.length ? html`<${Table} class="cards" headers=${["Model", ...ENTRY_HEADERS]} rows=${models.map(cells)} />` : html`<${Example} />`}
      </section>
      <section>
        <h2>Train a model</h2>
        <${Training} form=${formToTrain()} models=${models} />
      </section>`}<//>`;
}

function Example() {
  const task = useTask();
  const train = () => task.run("Training", async () => {
    const { post } = (await ask("openapi.json")).paths["/models/{name}/train"];
    const { columns, rows, target } = post.requestBody.content["application/json"].example;
    return runJob(modelPath("watermelon", "train"), { json: { columns, rows, target }, headers: { "If-None-Match": "*" } }, task);
  });
  return html`
    <h2>There are no models yet</h2>
    <p class="quiet">Train one from your own file below, or learn from 17 watermelons which ones are ripe.</p>
    <${Button} onClick=${train} isBusy=${task.doing}>Try the watermelon example<//>
    <${Status} task=${task} />`;
}
