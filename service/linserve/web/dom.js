// Building the page. Nothing here parses HTML, so users' text can only ever be text.

import { worded } from "./remedies.js";

export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const figure = (value) => value?.toFixed(3) ?? "–";
export const count = (value) => value?.toLocaleString("en") ?? "–";
export const quiet = (...text) => h("p", { class: "quiet" }, text);
export const actions = (...controls) => h("div", { class: "actions" }, controls);
export const button = (text, onclick) => h("button", { type: "button", onclick }, text);
export const submit = (text) => h("button", { class: "primary" }, text);
export const badge = (live) => h("span", { class: live ? "badge" : "badge off" }, live ? "live" : "not live");
export const warningList = (warnings) => h("ul", {}, warnings.map((warning) => h("li", {}, worded(warning))));

export function percent(share) {
  if (share == null) return "–";
  if (share >= 0.9995) return share < 1 ? ">99.9%" : "100.0%";
  return share < 0.0005 && share > 0 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

export function link(name, tab, version) {
  return `#/models/${encodeURIComponent(name)}/${tab}${version ? `/${version}` : ""}`;
}

export const field = (text, control) => h("label", {}, text, control);

// A choice is a value, or a value and its text.
export function options(choices) {
  return choices.map((choice) => {
    const [value, text = value] = [choice].flat();
    return h("option", { value }, text);
  });
}

export const select = (attributes, choices) => h("select", attributes, options(choices));

export function table(headers, rows, attributes = {}) {
  const cells = ([first, ...rest]) => [h("th", { scope: "row" }, first), rest.map((cell) => h("td", {}, cell))];
  return h("div", { class: "scroll" }, h("table", attributes,
    h("thead", {}, h("tr", {}, headers.map((header) => h("th", { scope: "col" }, header)))),
    h("tbody", {}, rows.map((row) => h("tr", {}, cells(row))))));
}

export function dropZone(text, onFile) {
  const input = h("input", { type: "file", onchange: () => input.files[0] && onFile(input.files[0]) });
  const isBusy = () => input.closest("[aria-busy=true]");
  // Otherwise a file that was corrected and chosen again would count as no change.
  input.onclick = (event) => (isBusy() ? event.preventDefault() : (input.value = ""));
  return h("label", {
    class: "drop",
    ondragover() { this.classList.add("over"); },
    ondragleave() { this.classList.remove("over"); },
    ondrop({ dataTransfer: { files } }) {
      this.classList.remove("over");
      if (files.length && !isBusy()) onFile((input.files = files)[0]);
    },
  }, text, input);
}

// Where one piece of work at a time shows its progress, and then its result or its error.
export function statusArea() {
  const area = h("div", { "aria-live": "polite", tabindex: -1 });
  let isBusy = false;
  area.clear = () => isBusy || area.replaceChildren();
  area.run = async (doing, work) => {
    if (isBusy) return;
    const [bar, owner] = [h("progress", { "aria-label": doing }), area.closest("section") ?? area];
    const cancel = Object.assign(button("Cancel"), { hidden: true });
    const onProgress = (share, stop) => {
      if (share) bar.value = share;
      Object.assign(cancel, { hidden: false, onclick: stop });
    };
    const hadFocus = area.contains(document.activeElement);
    area.replaceChildren(quiet(`${doing}…`), bar, cancel);
    if (hadFocus) area.focus();
    owner.ariaBusy = isBusy = true;
    try {
      area.replaceChildren(...[(await work(onProgress)) ?? []].flat());
    } catch (error) {
      area.replaceChildren(h("p", { class: "error", role: "alert" }, error.message));
    }
    owner.ariaBusy = isBusy = false;
  };
  return area;
}
