// Following trainings: those that this page sends, and those that were running when it was loaded.

import { ask, call, pause, refusal } from "./api.js";
import { Button, link } from "./controls.js";
import { Status } from "./messages.js";
import { Task, refresh } from "./state.js";
import { html, redraw } from "./view.js";

const STORED = "linserve-jobs";
const SECONDS_BETWEEN_LOOKS = 0.3;

// By ID: each job's model, its task, and the address of any form that shows that task itself.
const followed = new Map();

const here = () => location.hash || "#/";
const isUnfinished = ({ status }) => ["queued", "running"].includes(status);
// Kept so that a job which ends during a reload is still told of.
const awaitedIds = () => new Set(JSON.parse(sessionStorage.getItem(STORED)));

// Posts a training, and resolves with its version. If its form is still in view, the report is opened.
export async function runJob(path, request, task) {
  const address = here();
  // With a key, a request that is sent again after a network drop makes no second version.
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const job = await ask(path, { ...request, headers: { ...request.headers, Prefer: "respond-async", "Idempotency-Key": key } });
  followed.set(job.id, { model: job.model, task, address });
  const version = await follow(job, task).finally(() => here() === address && followed.delete(job.id));
  if (here() === address) location.hash = link(version.model, "report", version.version);
  return version;
}

export async function findJobs() {
  const { jobs } = await ask("jobs");
  const awaited = awaitedIds();
  for (const job of jobs.filter((own) => !followed.has(own.id) && (isUnfinished(own) || awaited.has(own.id)))) {
    const task = new Task();
    followed.set(job.id, { model: job.model, task });
    task.run("Training", async () => follow(await ask(`jobs/${job.id}`), task));
  }
}

async function follow(job, task) {
  const path = `jobs/${job.id}`;
  sessionStorage.setItem(STORED, JSON.stringify([...awaitedIds().add(job.id)]));
  const cancel = () => call(path, { method: "DELETE" }).catch(() => {});
  while (isUnfinished(job)) {
    task.set({ doing: job.status === "queued" ? "Waiting its turn" : "Training", share: job.progress, cancel });
    await pause(SECONDS_BETWEEN_LOOKS);
    // The job runs on without us, so losing touch with it is no failure.
    job = await ask(path, { patience: Infinity });
  }
  sessionStorage.setItem(STORED, JSON.stringify([...awaitedIds()].filter((id) => id !== job.id)));
  refresh();
  if (job.result) return job.result;
  throw refusal(job.error ?? { code: "job_cancelled", detail: "It was cancelled, and nothing was stored." });
}

export function Jobs() {
  const elsewhere = [...followed].filter(([, { task, address }]) => address !== here() && (task.doing || task.result || task.error));
  return elsewhere.map(([id, { model, task }]) => {
    const dismiss = () => {
      followed.delete(id);
      redraw();
    };
    const version = !task.doing && task.result;
    return html`
      <section key=${id} class="job" aria-label="Training of ${model}">
        <b>${model}</b>
        <${Status} task=${task} isStill />
        ${version && html`
          <p role="status">
            <a href=${link(model, "report", version.version)} onClick=${dismiss}>Version ${version.version}</a>
            ${version.live ? " is trained, and live." : " is trained, and not live."}
          </p>`}
        ${!task.doing && html`<${Button} onClick=${dismiss}>Dismiss<//>`}
      </section>`;
  });
}
