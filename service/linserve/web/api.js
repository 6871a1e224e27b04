// Calls to the public API. Paths are relative, so that the page also works under a proxy's prefix.

import { askForKey, storedKey } from "./key_prompt.js";
import { redraw } from "./view.js";

const SECONDS_OF_PATIENCE = 20;
const SECONDS_BETWEEN_TRIES = 0.5;
const GATEWAY_FAULTS = [502, 503, 504];
const STRING_OR_LONG_INTEGER = /"(?:[^"\\]|\\.)*"|(?<![\d.eE+-])-?\d{16,}(?![\d.eE])/g;

// The calls that got no answer, and are being sent again.
export const retrying = new Set();

// An error with the fields of the API's problems, such as `code`, `cause` and `remedies`.
export const refusal = (problem) => Object.assign(new Error(problem.detail), problem);

export const modelPath = (name, ...parts) => ["models", encodeURIComponent(name), ...parts].join("/");

export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

// Resolves with the answer's JSON.
export async function ask(path, request) {
  const text = await (await call(path, request)).text();
  // As a JavaScript number, an ID of 16 digits or more would be rounded.
  const hasLongIntegers = /[[,:]-?\d{16,}[\],}]/.test(text);
  const quoted = (token) => (token.startsWith('"') ? token : `"${token}"`);
  return JSON.parse(hasLongIntegers ? text.replace(STRING_OR_LONG_INTEGER, quoted) : text);
}

// Resolves with the answer's body, as a blob. A call that gets no answer is sent again, so each must
// be safe to repeat. At worst, a file's rows are logged twice.
export async function call(path, { patience = SECONDS_OF_PATIENCE, ...request } = {}) {
  let deadline = null;
  try {
    for (;;) {
      const key = storedKey();
      const { body, problem, wait } = await send(path, request, key);
      if (!problem) return body;
      if (["unauthorized", "forbidden"].includes(problem.code)) {
        await askForKey(key, problem.code);
        continue;
      }
      deadline ??= Date.now() + 1000 * patience;
      if (!wait || Date.now() > deadline) throw refusal(problem);
      retrying.add(request);
      redraw();
      await pause(wait);
    }
  } finally {
    if (retrying.delete(request)) redraw();
  }
}

// What is already gone counts as deleted, as when the first answer was lost.
export async function remove(path) {
  await call(path, { method: "DELETE" }).catch((error) => {
    if (error.status !== 404) throw error;
  });
}

export function save(blob, filename) {
  const link = Object.assign(document.createElement("a"), { download: filename });
  link.href = URL.createObjectURL(blob);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// One try. A problem that may pass comes with the seconds to wait.
async function send(path, { method, query = {}, file, json, headers, signal }, key) {
  let sent = json && JSON.stringify(json);
  if (file) (sent = new FormData()).append("file", file);
  let response, body;
  try {
    response = await fetch(`${path}?${queryString(query)}`, {
      method: method ?? (sent ? "POST" : "GET"),
      headers: { ...headers, ...(json && { "Content-Type": "application/json" }), ...(key && { Authorization: `Bearer ${key}` }) },
      body: sent,
      signal,
    });
    body = await response.blob();
  } catch {
    signal?.throwIfAborted();
    if (file && !(await isReadable(file))) return { problem: { detail: `${file.name} has changed or moved since you chose it. Choose it again.` } };
    return { problem: { detail: "The server doesn't answer. Check the connection, and that it is running." }, wait: SECONDS_BETWEEN_TRIES };
  }
  if (response.ok) return { body };
  const { status } = response;
  if (body.type !== "application/problem+json") {
    const problem = { status, detail: `The server, or a proxy before it, answered with the error ${status}.` };
    return { problem, wait: GATEWAY_FAULTS.includes(status) && SECONDS_BETWEEN_TRIES };
  }
  return { problem: JSON.parse(await body.text()), wait: Number(response.headers.get("Retry-After")) };
}

const isReadable = (file) => file.slice(0, 1).arrayBuffer().then(() => true, () => false);

// A list repeats its parameter, and anything else but text is JSON.
function queryString(query) {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    const isRepeated = Array.isArray(value) && value.every((one) => typeof one !== "number");
    for (const one of isRepeated ? value : [value]) {
      if (one != null) search.append(name, typeof one === "string" ? one : JSON.stringify(one));
    }
  }
  return search;
}
