// A model's prediction log: turning it on and off, and taking its rows away.

import { ask, call, modelPath, remove, save } from "./api.js";
import { Button, TextField, link } from "./controls.js";
import { confirmed } from "./dialogs.js";
import { Loaded, Status } from "./messages.js";
import { counted, parseNumber } from "./numbers.js";
import { Outcomes, forgetOutcomes } from "./outcomes.js";
import { Performance, ViewFields, queryOf, viewOf } from "./performance.js";
import { refresh, useFreshLoad, useTask } from "./state.js";
import { titleOf } from "./titles.js";
import { formToTrain } from "./training_form.js";
import { html, useState } from "./view.js";

const USUAL_DAYS = 90;

export function Log({ name, versions }) {
  const view = viewOf(name);
  const { version, target } = versions.find(({ live }) => live) ?? versions.at(-1);
  const measuring = useFreshLoad("Reading the log", async (signal) => {
    const query = queryOf(view);
    const measure = (more) => ask(modelPath(name, "performance"), { query: { ...query, ...more }, signal });
    try {
      return { performance: await measure(), by: query.by };
    } catch (error) {
      if (error.code === "log_is_off") return { isOff: true };
      if (!query.version || !error.code) throw error;
      // A version that can't be tried must not take the whole tab with it.
      return { performance: await measure({ version: null }), refusal: error };
    }
  }, Object.values(view));
  return html`
    <${Loaded} task=${measuring} retry=${refresh}>${({ isOff, performance, by, refusal }) => (isOff ? html`
      <section>
        <h2>The log is off</h2>
        <p>
          With the log on, the server keeps each prediction of ${name} with the values that it was given. Once you know what
          really happened, drop those outcomes in here, and see how well the model does and whether its rows are changing.
        </p>
        <${Keeping} name=${name} />
      </section>` : html`
      <${Outcomes} name=${name} target=${target} />
      <section aria-busy=${Boolean(measuring.doing)}>
        <h2>How it is doing</h2>
        <${ViewFields} view=${view} versions=${versions} />
        <${Status} task=${{ doing: measuring.doing, error: refusal }} isStill />
        ${!refusal && html`<${Performance} performance=${performance} by=${by} versions=${versions} />`}
      </section>
      <section>
        <h2>The log is on</h2>
        <${Keeping} name=${name} days=${performance.days} />
        <${Rows} name=${name} version=${version} />
      </section>`)}<//>`;
}

// How long predictions are kept. `days` is absent while the log is off.
function Keeping({ name, days }) {
  const [wanted, setWanted] = useState(days ?? USUAL_DAYS);
  const [isFaulty, setFaulty] = useState(false);
  const task = useTask();
  const parse = (text) => {
    const parsed = parseNumber(text);
    if (!(parsed > 0)) throw new Error("Give a number of days above 0.");
    setFaulty(false);
    return parsed;
  };
  const change = (work) => task.run("Saving", () => work().then(refresh));
  const keep = async () => {
    if (wanted < days && !(await confirmed(`Keep only ${counted(wanted, "day")}?`, "Older predictions and their outcomes will be erased.", "Erase the older ones"))) return;
    change(() => ask(modelPath(name, "log"), { method: "PUT", json: { days: wanted } }));
  };
  const stop = async () => {
    if (!(await confirmed("Turn the log off?", "Every logged prediction and its outcome will be erased. This can't be undone.", "Erase the log"))) return;
    change(() => remove(modelPath(name, "log")).then(() => forgetOutcomes(name)));
  };
  return html`
    <div class="fields">
      <${TextField} title=${titleOf("days")} inputmode="decimal" parse=${parse} value=${wanted} onChange=${setWanted} onFault=${() => setFaulty(true)} />
    </div>
    <div class="actions">
      ${wanted !== days && html`
        <${Button} class="primary" isBusy=${task.doing || isFaulty} onClick=${keep}>${days ? `Keep them for ${counted(wanted, "day")}` : "Turn the log on"}<//>`}
      ${days && html`<${Button} class="danger" isBusy=${task.doing} onClick=${stop}>Turn the log off<//>`}
    </div>
    <${Status} task=${task} />`;
}

function Rows({ name, version }) {
  const task = useTask();
  const withFile = (use) => task.run("Fetching the rows", async () => {
    const rows = await call(modelPath(name, "log"), { headers: { Accept: "text/csv" } });
    await use(new File([rows], `${name}-log.csv`, { type: "text/csv" }));
  });
  const train = async (file) => {
    formToTrain(await ask(modelPath(name), { query: { version } })).openLog(file);
    location.hash = link(name, "train", version);
  };
  return html`
    <h3>Its rows</h3>
    <p class="quiet">They make a table to train on: each row's ID, its values and any outcome.</p>
    <div class="actions">
      <${Button} isBusy=${task.doing} onClick=${() => withFile((file) => save(file, file.name))}>Download the log<//>
      <${Button} isBusy=${task.doing} onClick=${() => withFile(train)}>Train again on the log<//>
    </div>
    <${Status} task=${task} />`;
}
