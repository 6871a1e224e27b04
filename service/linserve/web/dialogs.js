// Questions that the page asks in a modal dialog.

import { html, redraw, useLayoutEffect, useRef } from "./view.js";

const waiting = [];

// Resolves with the form's fields, or with null if it was dismissed.
export function inDialog(title, content) {
  return new Promise((resolve) => {
    waiting.push({ title, content, resolve });
    redraw();
  });
}

export async function confirmed(question, consequence, action) {
  return Boolean(await inDialog(question, html`
    <p>${consequence}</p>
    <div class="actions">
      <button value="" autofocus>Cancel</button>
      <button class="danger" value="confirmed">${action}</button>
    </div>`));
}

export const Dialogs = () => waiting[0] && html`<${Dialog} key=${waiting[0]} ...${waiting[0]} />`;

function Dialog({ title, content, resolve }) {
  const dialog = useRef();
  useLayoutEffect(() => dialog.current.showModal(), []);
  const onClose = ({ target }) => {
    waiting.shift();
    resolve(target.returnValue ? new FormData(target.firstChild) : null);
    redraw();
  };
  // The second half of the double click that opened it must not answer it.
  const onClick = (event) => event.detail > 1 && event.preventDefault();
  return html`
    <dialog ref=${dialog} aria-labelledby="dialog-title" onClose=${onClose}>
      <form method="dialog" onClick=${onClick}><h2 id="dialog-title">${title}</h2>${content}</form>
    </dialog>`;
}
