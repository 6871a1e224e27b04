// Work in hand, and what is remembered while its tab is out of view.

import { redraw, useLayoutEffect, useMemo } from "./view.js";

const remembered = new Map();
let revision = 0;

// One piece of work at a time. A new run takes over, so a slow answer can't pass for a newer one's.
export class Task {
  doing = null;
  share = null;
  cancel = null;
  result = null;
  error = null;
  #controller = null;

  // Resolves with the result, or with nothing if the work failed or was overtaken.
  async run(doing, work) {
    this.#controller?.abort();
    const { signal } = (this.#controller = new AbortController());
    this.set({ doing, share: null, cancel: null, error: null });
    let outcome;
    try {
      outcome = { result: await work(signal) };
    } catch (error) {
      outcome = { result: null, error };
    }
    if (signal.aborted) return null;
    this.set({ doing: null, ...outcome });
    return outcome.result;
  }

  clear() {
    this.#controller?.abort();
    this.set({ doing: null, result: null, error: null });
  }

  set(changes) {
    Object.assign(this, changes);
    redraw();
  }
}

export const useTask = () => useMemo(() => new Task(), []);

// A task that runs when its component is first drawn, and again whenever `inputs` change.
export function useLoad(doing, work, inputs = []) {
  const task = useTask();
  useLayoutEffect(() => void task.run(doing, work), inputs);
  useLayoutEffect(() => () => task.clear(), []);
  return task;
}

// The same, and again after each `refresh`.
export const useFreshLoad = (doing, work, inputs = []) => useLoad(doing, work, [revision, ...inputs]);

// To be called when the server's models may have changed.
export function refresh() {
  revision += 1;
  redraw();
}

// The object under this key, made on first use.
export function kept(key, make) {
  const name = JSON.stringify(key);
  if (!remembered.has(name)) remembered.set(name, make());
  return remembered.get(name);
}

export const forget = (key) => remembered.delete(JSON.stringify(key));
