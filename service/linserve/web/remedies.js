// Wording an error or a warning with the page's own controls, in place of the API's names.

export function worded({ detail, message, cause, remedies = [] }) {
  const [sentences, elsewhere] = [[cause ?? detail ?? message], []];
  // A remedy that is a request needs no words here: the page's lists and buttons are in view.
  for (const { goal, option } of remedies.filter(({ option }) => option)) {
    const label = document.querySelector(`main [name="${CSS.escape(option)}"]`)?.closest("label");
    const fold = label?.closest("details")?.querySelector("summary").textContent;
    if (label) sentences.push(`To ${goal}, use “${label.firstChild.textContent}”${fold ? `, under “${fold}”` : ""}.`);
    else elsewhere.push(goal);
  }
  if (elsewhere.length) sentences.push(`To ${elsewhere.join(", or to ")}, use the command line.`);
  return sentences.join(" ");
}
