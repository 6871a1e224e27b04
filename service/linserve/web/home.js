// The list of models, above the form that makes one.

import { ask, modelPath, runJob } from "./api.js";
import { badge, button, count, figure, h, link, percent, quiet, statusArea, table } from "./dom.js";
import { trainingForm } from "./training.js";

export async function homePage() {
  const { models } = await ask("models");
  const list = models.length ? entryTable("Model", models, (entry) => [
    h("a", { href: link(entry.model, "report", !entry.live && entry.version) }, entry.model),
    ` v${entry.version}`,
  ]) : example();
  return [h("h1", {}, "Models"), h("section", {}, list), trainingForm(models.map(({ model }) => model))];
}

export function entryTable(heading, entries, nameOf, actionOf) {
  const headers = [heading, actionOf ? "Action" : [], "AUC", "Accuracy", "Kind", "Rows", "Stored"].flat();
  return table(headers, entries.map((entry) => [
    [nameOf(entry), (entry.live || !actionOf) && badge(entry.live)],
    ...(actionOf ? [actionOf(entry)] : []),
    figure(entry.metrics?.auc),
    percent(entry.metrics?.accuracy),
    entry.kind ?? "damaged",
    count(entry.n_rows),
    new Date(entry.created_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
  ]));
}

function example() {
  const status = statusArea();
  const train = () => status.run("Training", async (onProgress) => {
    const { post } = (await ask("openapi.json")).paths["/models/{name}/train"];
    const { columns, rows, target } = post.requestBody.content["application/json"].example;
    await runJob(modelPath("watermelon", "train"), { json: { columns, rows, target } }, onProgress);
    location.hash = link("watermelon", "report");
  });
  return [
    h("h2", {}, "There are no models yet"),
    quiet("Train one from your own file below, or learn from 17 watermelons which ones are ripe."),
    button("Try the watermelon example", train),
    status,
  ];
}
