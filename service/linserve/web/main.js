// Shows the page that the address names.

import { h } from "./dom.js";
import { homePage } from "./home.js";
import { modelPage } from "./model.js";

let latest = 0;

async function show(event) {
  const turn = ++latest;
  const [, section, name, tab, version] = location.hash.split("/");
  let content;
  try {
    content = await (section === "models" && name ? modelPage(decodeURIComponent(name), tab, version) : homePage());
  } catch (error) {
    content = [h("h1", {}, "That didn't work"), h("p", { class: "error", role: "alert" }, error.message)];
  }
  if (turn !== latest) return;
  document.querySelector("main").replaceChildren(...content);
  const heading = Object.assign(document.querySelector("h1"), { tabIndex: -1 });
  document.title = `${heading.firstChild.textContent} · linserve`;
  if (event) heading.focus();
}

addEventListener("hashchange", show);
// A file dropped beside the drop zone must not replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
show();
