// One model: its heading, its tabs, and the version that they show.

import { ask, modelPath } from "./api.js";
import { Badge, link } from "./controls.js";
import { Log } from "./log.js";
import { Loaded } from "./messages.js";
import { Report } from "./report.js";
import { TryRow } from "./row.js";
import { ScoreFile } from "./score_file.js";
import { refresh, useFreshLoad } from "./state.js";
import { Thresholds } from "./thresholds.js";
import { TrainAgain } from "./training.js";
import { Versions } from "./versions.js";
import { html } from "./view.js";

// A tab is about one version, which it is given in full, unless it is about the whole model.
const TABS = {
  report: { title: "Report", View: Report },
  try: { title: "Try a row", View: TryRow },
  score: { title: "Score a file", View: ScoreFile },
  threshold: { title: "Threshold", View: Thresholds, applies: ({ classes }) => classes?.length === 2 },
  train: { title: "Train again", View: TrainAgain },
  versions: { title: "Versions", View: Versions, isOfModel: true },
  log: { title: "Log", View: Log, isOfModel: true },
};

export function Model({ name, tab, number }) {
  // The address is part of the answer, so that a list from before a training is not searched for its version.
  const listing = useFreshLoad("Loading", async (signal) => {
    const [{ versions }, { previous }] = await Promise.all(["versions", "history"].map((part) => ask(modelPath(name, part), { signal })));
    return { versions, previous, number };
  }, [number]);
  const versions = listing.result?.versions ?? [];
  const shown = number ? versions.find(({ version }) => version === +number) : versions.find(({ live }) => live) ?? versions.at(-1);
  const content = ({ previous, number: loadedFor }) => {
    if (!shown) return loadedFor === number && html`<p class="error" role="alert">${name} has no version ${number}. <a href=${link(name, "versions")}>See its versions.</a></p>`;
    const tabs = Object.entries(TABS).filter(([, { applies }]) => applies?.(shown) ?? true);
    const [current, { View, isOfModel }] = tabs.find(([key]) => key === tab) ?? tabs[0];
    return html`
      <nav class="tabs" aria-label="Model">
        ${tabs.map(([key, own]) => html`<a href=${link(name, key, !own.isOfModel && number)} aria-current=${key === current ? "page" : null}>${own.title}</a>`)}
      </nav>
      ${isOfModel
        ? html`<${View} name=${name} versions=${versions} previous=${previous} />`
        : html`<${OfVersion} key=${shown.version} name=${name} number=${shown.version} View=${View} />`}`;
  };
  return html`
    <h1 tabindex="-1">
      ${name}
      ${shown && html`<span class="quiet"> version ${shown.version}</span><${Badge} tone=${shown.live ? "" : "off"}>${shown.live ? "live" : "not live"}<//>`}
    </h1>
    <${Loaded} task=${listing} retry=${refresh}>${content}<//>`;
}

function OfVersion({ name, number, View }) {
  const task = useFreshLoad("Loading", (signal) => ask(modelPath(name), { query: { version: number }, signal }));
  return html`<${Loaded} task=${task} retry=${refresh}>${(version) => html`<${View} version=${version} />`}<//>`;
}
