// Drawing, by Preact and htm. A template's values are never parsed, so users' text stays text.
// State lives in plain objects, and whatever changes one calls redraw.

import { useMemo } from "./vendor/hooks.module.js";
import htm from "./vendor/htm.module.js";
import { h, render } from "./vendor/preact.module.js";

export { useLayoutEffect, useMemo, useRef, useState } from "./vendor/hooks.module.js";
export const html = htm.bind(h);

let draw;
let isDue = false;
let nIds = 0;

// Preact's own starts counting again at each redraw of the root.
export const useId = () => useMemo(() => `field-${(nIds += 1)}`, []);

export function mount(App, element) {
  draw = () => render(html`<${App} />`, element);
  draw();
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    draw();
  });
}
