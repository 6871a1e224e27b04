// The admin key, which is asked for when the server wants one and kept until the tab closes.

import { inDialog } from "./dialogs.js";
import { html } from "./view.js";

const STORED = "linserve-key";
const FAULTS = { unauthorized: "That key is wrong.", forbidden: "That is not the admin key." };

let asking = null;
let typed = null;

export const storedKey = () => sessionStorage.getItem(STORED);

// Resolves once there is another key to try than the one that was refused.
export async function askForKey(refused, code) {
  if (refused !== storedKey()) return;
  await (asking ??= prompt(refused && refused === typed && FAULTS[code]).finally(() => (asking = null)));
}

async function prompt(fault) {
  const fields = await inDialog("This server needs its admin key", html`
    ${fault && html`<p class="error" role="alert">${fault}</p>`}
    <label>Key<input name="key" type="password" required autofocus pattern="[ -~]+" autocomplete="current-password" /></label>
    <p class="quiet">
      Whoever runs the server has it. It is the one in the server's LINSERVE_ADMIN_KEY setting. If that
      is not set, the first lines of the server's log say where to find it. It is kept until this tab closes.
    </p>
    <button class="primary" value="given">Continue</button>`);
  typed = fields?.get("key").trim();
  if (!typed) throw new Error("This server needs its admin key.");
  sessionStorage.setItem(STORED, typed);
}
