// A version as a row of a list.

import { count, figure, moment, percent, span } from "./numbers.js";
import { valueTitle } from "./titles.js";
import { html } from "./view.js";

export const ENTRY_HEADERS = ["Predicts", "AUC", "Accuracy", "Kind", "Rows", "Stored"];

export function entryCells({ target, metrics, intervals, kind, n_rows, created_at }) {
  const caveat = metrics?.evaluated_on === "training" && "on its own rows";
  return [
    html`<span class="name">${target ?? "–"}</span>`,
    html`${figure(metrics?.auc)}<span class="quiet">${caveat || (intervals?.auc && span(intervals.auc))}</span>`,
    percent(metrics?.accuracy),
    kind ? valueTitle("kind", kind) : "Damaged",
    count(n_rows),
    html`<span class="moment">${moment(created_at)}</span>`,
  ];
}
