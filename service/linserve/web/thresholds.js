// Pricing a two-class version's thresholds, and applying the cheapest.

import { ask, modelPath, pause } from "./api.js";
import { Badge, Button, Table, TextField, link } from "./controls.js";
import { Status } from "./messages.js";
import { count, parseCost, percent, significant } from "./numbers.js";
import { formToScore } from "./score_file.js";
import { kept, useLoad } from "./state.js";
import { titleOf } from "./titles.js";
import { formToTrain } from "./training_form.js";
import { html, redraw } from "./view.js";

const SECONDS_OF_TYPING = 0.15;
const HEADERS = ["Threshold", "Cost", "Missed", "False alarms"];

// The costs that were typed for a version, which its report takes too.
export const pricesOf = ({ model, version }) => kept(["prices", model, version], () => ({}));

export function Thresholds({ version }) {
  const prices = pricesOf(version);
  const pricing = useLoad("Pricing", async (signal) => {
    await pause(SECONDS_OF_TYPING);
    return ask(modelPath(version.model, "thresholds"), { query: { version: version.version, ...prices }, signal });
  }, [prices.cost_fp, prices.cost_fn]);
  const field = (name) => {
    const onChange = (cost) => {
      prices[name] = cost;
      redraw();
    };
    const value = prices[name] ?? version.options.threshold?.[name] ?? 1;
    return html`<${TextField} title=${titleOf(name)} inputmode="decimal" parse=${parseCost} value=${value} onChange=${onChange} />`;
  };
  return html`
    <section aria-busy=${Boolean(pricing.doing)}>
      <p class="quiet lead">
        A row is answered “${String(version.positive)}” when its probability is at least the threshold. Say what each kind of mistake costs you, in any unit.
      </p>
      <div class="fields">${["cost_fp", "cost_fn"].map(field)}</div>
      ${pricing.result ? html`<${Costs} version=${version} priced=${pricing.result} isBusy=${pricing.doing} />` : html`<${Status} task=${pricing} isStill />`}
    </section>`;
}

function Costs({ version, priced: { cost_fp, cost_fn, cheapest, thresholds }, isBusy }) {
  const [own, best] = [version.threshold, cheapest].map((sought) => thresholds.find(({ threshold }) => threshold === sought));
  const apply = (form, tab) => {
    form.choose("threshold", cheapest);
    location.hash = link(version.model, tab, version.version);
  };
  const cells = (cut) => [
    html`${significant(cut.threshold)}${cut === own && html`<${Badge} tone="off">in use<//>`}${cut === best && html`<${Badge}>cheapest<//>`}`,
    count(cut.cost),
    html`${count(cut.missed)}<span class="quiet">recall ${percent(cut.recall)}</span>`,
    html`${count(cut.false_alarms)}<span class="quiet">precision ${percent(cut.precision)}</span>`,
  ];
  return html`
    <div role="status">
      <p class="answer">The cheapest threshold is ${significant(cheapest)}</p>
      <p>
        With a false alarm at ${String(cost_fp)} and a miss at ${String(cost_fn)}, it costs ${count(best.cost)} on the ${count(version.metrics.n_rows)} rows that judged this version.
        ${best === own ? " It is the one in use." : ` The one in use, ${significant(own.threshold)}, costs ${count(own.cost)}.`}
      </p>
      ${version.metrics.evaluated_on === "training" && html`<p class="fault">It has learnt those rows, so these costs flatter it.</p>`}
    </div>
    ${best !== own && html`
      <div class="actions">
        <${Button} class="primary" isBusy=${isBusy} onClick=${() => apply(formToTrain(version), "train")}>Train again with ${significant(cheapest)}<//>
        <${Button} isBusy=${isBusy} onClick=${() => apply(formToScore(version), "score")}>Score a file with ${significant(cheapest)}<//>
      </div>
      <p class="quiet">A version never changes, so callers get the new threshold from a new version.</p>`}
    <${Table} class="tight" headers=${HEADERS} rows=${thresholds.map(cells)} rowClass=${(row) => (thresholds[row] === best ? "marked" : null)} />`;
}
