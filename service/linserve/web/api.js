// Calls to the public API. Paths are relative, so that the page also works under a proxy's prefix.

import { worded } from "./remedies.js";

const KEY = "linserve-key";
let asking = null;

export const modelPath = (name, ...parts) => ["models", encodeURIComponent(name), ...parts].join("/");

export async function call(path, { method, query = {}, file, json, headers = {} } = {}) {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    for (const one of [value ?? []].flat()) if (one !== "") search.append(name, one);
  }
  let body = json && JSON.stringify(json);
  if (json) headers = { ...headers, "Content-Type": "application/json" };
  if (file) (body = new FormData()).append("file", file);

  for (;;) {
    const key = sessionStorage.getItem(KEY);
    const response = await fetch(`${path}?${search}`, {
      method: method ?? (body ? "POST" : "GET"),
      headers: key ? { ...headers, Authorization: `Bearer ${key}` } : headers,
      body,
    }).catch(() => {
      const changed = file ? " If the file has changed since you chose it, choose it again." : "";
      throw new Error(`The server didn't answer.${changed}`);
    });
    if (response.ok) return response;
    const problem = await response.json().catch(() => ({}));
    if (!["unauthorized", "forbidden"].includes(problem.code)) {
      throw new Error(problem.detail ? worded(problem) : `The server answered ${response.status}.`);
    }
    await (asking ??= askForKey(key && problem.code).finally(() => (asking = null)));
  }
}

export const ask = async (...request) => (await call(...request)).json();

// Resolves with the new version.
export async function runJob(path, request, onProgress) {
  let job = await ask(path, { ...request, headers: { Prefer: "respond-async" } });
  while (["queued", "running"].includes(job.status)) {
    onProgress(job.progress, () => call(`jobs/${job.id}`, { method: "DELETE" }));
    await new Promise((resolve) => setTimeout(resolve, 250));
    job = await ask(`jobs/${job.id}`);
  }
  if (!job.result) throw new Error(job.error ? worded(job.error) : "It was cancelled, and nothing was stored.");
  return job.result;
}

export function save(blob, filename) {
  const link = Object.assign(document.createElement("a"), { download: filename });
  link.href = URL.createObjectURL(blob);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function askForKey(refusal) {
  const dialog = document.querySelector("dialog");
  const form = dialog.querySelector("form");
  const faults = { unauthorized: "That key is wrong.", forbidden: "That is not the admin key." };
  dialog.querySelector(".error").textContent = faults[refusal] ?? "";
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve, reject) => {
    dialog.onclose = () => {
      if (!dialog.returnValue) return reject(new Error("This server needs its key. Reload to give it."));
      sessionStorage.setItem(KEY, form.key.value.trim());
      form.reset();
      resolve();
    };
  });
}
