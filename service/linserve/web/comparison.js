// The kinds side by side, each with a button that trains it.

import { withoutLeftOut } from "./columns.js";
import { Badge, Button, Table } from "./controls.js";
import { Warnings } from "./messages.js";
import { figure, percent, seconds, span } from "./numbers.js";
import { html, useLayoutEffect, useRef } from "./view.js";
import { plain } from "./wording.js";

const HEADERS = ["Kind", "AUC", "Accuracy", "Precision", "Recall", "F1", "Log loss", "Time to fit", ""];

export function Comparison({ comparison, form, onTrain }) {
  const { verdict, candidates, positive, plot, warnings } = comparison;
  const area = useRef();
  useLayoutEffect(() => void area.current.firstChild.scrollIntoView({ block: "center" }), []);
  const cells = (own) => [
    html`${own.name}${own.clearly_worse && html`<${Badge} tone="off">clearly worse<//>`}`,
    html`${figure(own.auc)}<span class="quiet">${span(own.intervals.auc)}</span>`,
    percent(own.accuracy),
    percent(own.precision),
    percent(own.recall),
    figure(own.f1),
    figure(own.log_loss),
    seconds(own.fit_seconds),
    html`<${Button} isBusy=${form.training.doing} onClick=${() => onTrain(own)}>Train ${own.name}<//>`,
  ];
  const ofOne = ({ name, warnings }) => warnings.map((own) => ({ ...own, message: `${name}: ${own.message}`, cause: own.cause && `${name}: ${own.cause}` }));
  return html`
    <div ref=${area} role="region" aria-label="Comparison">
      <h3>The kinds, predicting ${form.choices.target}</h3>
      <p>${plain(verdict)}</p>
      <${Table} class="cards" headers=${HEADERS} rows=${candidates.toSorted((a, b) => a.rank - b.rank).map(cells)} />
      <p class="quiet">
        Beneath each AUC is its 95% interval. Precision, recall and F1 are ${positive === null ? "means over the classes" : `those of “${positive}”`}.
      </p>
      ${plot && html`<img class="plot" src="data:image/svg+xml,${encodeURIComponent(plot)}" alt="Each kind's decision boundary" />`}
      <${Warnings} warnings=${withoutLeftOut([...warnings, ...candidates.flatMap(ofOne)])} form=${form} />
    </div>`;
}
