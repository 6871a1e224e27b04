// Shows the page that the address names.

import { retrying } from "./api.js";
import { Dialogs } from "./dialogs.js";
import { Home } from "./home.js";
import { Jobs, findJobs } from "./jobs.js";
import { Model } from "./model.js";
import { refresh } from "./state.js";
import { html, mount, useLayoutEffect } from "./view.js";

function App() {
  const [, section, encoded, tab, number] = location.hash.split("/");
  const name = section === "models" && encoded && decoded(encoded);
  useLayoutEffect(() => {
    document.title = `${name || "Models"} · linserve`;
    document.querySelector("h1").focus();
    scrollTo(0, 0);
  }, [name, number]);
  // The page's own call fails in the same way, and says so.
  useLayoutEffect(() => void findJobs().catch(() => {}), [location.hash]);
  return html`
    ${retrying.size > 0 && html`<p class="retrying" role="status">The server is busy or out of reach. Trying again…</p>`}
    <${Jobs} />
    ${name ? html`<${Model} key=${name} name=${name} tab=${tab} number=${number} />` : html`<${Home} />`}
    <${Dialogs} />`;
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

addEventListener("hashchange", refresh);
// A file dropped beside the drop zone must not replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
mount(App, document.querySelector("main"));
