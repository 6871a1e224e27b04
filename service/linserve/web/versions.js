// A model's versions: making one live, rolling back, and deleting.

import { ask, modelPath, remove } from "./api.js";
import { Badge, Button, Table, link } from "./controls.js";
import { confirmed } from "./dialogs.js";
import { ENTRY_HEADERS, entryCells } from "./entries.js";
import { Status, Warnings } from "./messages.js";
import { counted } from "./numbers.js";
import { refresh, useTask } from "./state.js";
import { html, useLayoutEffect, useRef } from "./view.js";
import { plain } from "./wording.js";

export function Versions({ name, versions, previous }) {
  const task = useTask();
  const live = versions.find((own) => own.live);
  // The list is loaded again after a refusal too, which may mean that someone else has changed it.
  const act = (doing, work) => task.run(doing, () => work().finally(refresh));
  const release = (path, method, version) => act("Switching", async () => {
    const { warnings } = await ask(modelPath(name, path), { method, json: { version } });
    const breaks = warnings.filter(({ code }) => code === "breaks_callers");
    return { sentence: `Version ${version} is live.`, breaks, version, isRollback: path === "rollback" };
  });
  const predictsOther = ({ target, kind }) => live?.kind && kind && target !== live.target;

  const promote = async (entry) => {
    const consequence = `It predicts ${targetOf(entry)}, and the live version predicts ${targetOf(live ?? entry)}. Callers would get its answers at once.`;
    if (predictsOther(entry) && !(await confirmed(`Make version ${entry.version} live?`, consequence, "Make it live"))) return;
    release("live", "PUT", entry.version);
  };
  const deleteVersion = async ({ version }) => {
    if (!(await confirmed(`Delete version ${version} of ${name}?`, "Callers that ask for it by number will get an error. This can't be undone.", "Delete the version"))) return;
    act("Deleting", () => remove(modelPath(name, "versions", version)).then(() => ({ sentence: `Version ${version} is deleted.`, breaks: [] })));
  };
  const deleteModel = async () => {
    const consequence = `Its ${counted(versions.length, "version")} and any log will go, and its callers will get an error. This can't be undone.`;
    if (!(await confirmed(`Delete ${name}?`, consequence, "Delete the model"))) return;
    task.run("Deleting", () => remove(modelPath(name)).then(() => void (location.hash = "#/")));
  };

  const cells = (entry) => {
    const { version } = entry;
    return [
      html`
        <a href=${link(name, "report", version)}>Version ${version}</a>
        ${entry.live && html`<${Badge}>live<//>`}
        ${isHeldBack(entry) && html`<${Badge} tone="warn">held back<//>`}`,
      ...entryCells(entry),
      !entry.live && html`
        <div class="actions">
          <${Button} isBusy=${task.doing} onClick=${() => promote(entry)}>Make ${version} live<//>
          <${Button} isBusy=${task.doing} aria-label="Delete version ${version}" onClick=${() => deleteVersion(entry)}>Delete<//>
        </div>`,
    ];
  };
  const note = (entry) => (predictsOther(entry) || isHeldBack(entry)) && html`
    ${predictsOther(entry) && html`<span class="fault">It predicts another column than the live version, so their figures can't be compared.</span>`}
    ${isHeldBack(entry) && html`<span class="quiet">When it was stored: ${plain(entry.promotion.reason)}</span>`}`;
  const newestFirst = versions.toReversed();
  const done = !task.doing && task.result;
  const rollBack = () => release("rollback", "POST", previous);
  const rollBackButton = (text) => html`<${Button} isBusy=${task.doing} onClick=${rollBack}>${text} version ${previous}<//>`;
  return html`
    <section>
      <div class="actions lead">
        ${done?.isRollback
          // The button just pressed must not come to mean an earlier version, or a second press would go on to that.
          ? html`<${Button} isBusy>Rolled back to version ${done.version}<//>`
          : previous !== null && rollBackButton("Roll back to")}
        <p class="quiet">Callers get the live version at once.${previous === null && " No earlier one was live, so there is none to roll back to."}</p>
      </div>
      <${Status} task=${task} />
      ${done && html`
        <${Outcome} key=${done} ...${done}>
          ${done.isRollback && live?.version === done.version && previous !== null && rollBackButton("Go further back, to")}
        <//>`}
      <${Table} class="cards" headers=${["Version", ...ENTRY_HEADERS, ""]} rows=${newestFirst.map(cells)} notes=${newestFirst.map(note)} />
      <div class="actions"><${Button} class="danger" isBusy=${task.doing} onClick=${deleteModel}>Delete this model<//></div>
    </section>`;
}

const isHeldBack = ({ live, promotion }) => !live && promotion?.promoted === false;

const targetOf = ({ target }) => (target === null ? "labels that were sent apart" : `“${target}”`);

function Outcome({ sentence, breaks, children }) {
  const area = useRef();
  useLayoutEffect(() => void area.current.scrollIntoView({ block: "nearest" }), []);
  return html`
    <div ref=${area} class=${breaks.length ? "notice" : "done"} role="status">
      <p>${sentence}${breaks.length > 0 && " Its callers may need to change:"}</p>
      <${Warnings} warnings=${breaks} />
      ${children}
    </div>`;
}
