// Progress, errors and warnings. Given a form, a message offers its remedies as that form's controls.

import { Button } from "./controls.js";
import { OptionField, hasField } from "./option_fields.js";
import { html, useLayoutEffect, useRef } from "./view.js";
import { capitalised, causeOf } from "./wording.js";

// A task's progress or its error, brought into view unless `isStill`.
export function Status({ task, form, retry, isStill }) {
  const { doing, share, cancel, error } = task;
  const area = useRef();
  useLayoutEffect(() => {
    if ((doing || error) && !isStill) area.current.scrollIntoView({ block: "nearest" });
  }, [doing, error]);
  return html`
    <div class="status" ref=${area} aria-live="polite">
      ${doing && html`
        <div class="progress">
          <span>${doing}…</span>
          <progress key=${!share} aria-label=${doing} value=${share || undefined} />
          ${cancel && html`<${Button} onClick=${cancel}>Cancel<//>`}
        </div>`}
      ${error && html`<div class="error" role="alert"><${Message} issue=${error} form=${form} retry=${retry} /></div>`}
    </div>`;
}

// Its child is a function of the task's result. Until there is one, it shows the progress or the error.
export function Loaded({ task, retry, children: draw }) {
  if (task.result) return draw(task.result);
  return html`<${Status} task=${task} retry=${retry} isStill />`;
}

export function Warnings({ warnings, form }) {
  return warnings.length > 0 && html`
    <ul class="warnings">
      ${warnings.map((warning) => html`<li key=${warning.message}><${Message} issue=${warning} form=${form} /></li>`)}
    </ul>`;
}

// A remedy that names its value is a button. One that leaves it open, or an option at fault, is a field.
function Message({ issue, form, retry }) {
  const remedies = form ? (issue.remedies ?? []).filter(({ option }) => option && form.takes(option)) : [];
  const settled = remedies.filter(({ value, lists_column }) => value !== undefined || lists_column);
  const open = new Map(remedies.filter((own) => !settled.includes(own)).map(({ option, goal }) => [option, `To ${goal}:`]));
  if (form?.takes(issue.option) && !open.has(issue.option)) open.set(issue.option, null);
  const fields = [...open].filter(([option]) => hasField(option, form));
  const canRetry = retry && (fields.length > 0 || !issue.code || issue.status >= 429);
  const apply = (remedy) => {
    form.apply(remedy, issue.column);
    retry?.();
  };
  return html`
    <p>${causeOf(issue)}</p>
    ${fields.map(([option, goal]) => html`
      <div class="remedy">${goal && html`<p>${goal}</p>`}<div class="fields"><${OptionField} option=${option} form=${form} /></div></div>`)}
    ${(settled.length > 0 || canRetry) && html`
      <div class="actions">
        ${canRetry && html`<${Button} onClick=${() => retry()}>Try again<//>`}
        ${settled.map((remedy) => {
          const isApplied = !retry && form.hasApplied(remedy, issue.column);
          return html`<${Button} isBusy=${isApplied} onClick=${() => apply(remedy)}>${isApplied && "✓ "}${capitalised(remedy.goal)}<//>`;
        })}
      </div>`}`;
}
