// The server's sentences in the page's own words: with no name from the API, and no advice about it.

import { TITLES, titleOf, valueTitle } from "./titles.js";

// The server quotes users' text as Python does. Whatever is in it is left alone.
const QUOTED = /(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)/g;
const SENTENCE = new RegExp(`(?:${QUOTED.source}|[^])+?(?:\\.(?= )|$)`, "g");
const QUOTED_OR_CODE = new RegExp(`${QUOTED.source}|\`([^\`]+)\`(?:((?: set)?(?: to)? )('?)(\\w+)\\3)?`, "g");
const ABOUT_THE_API = /\bcurl[ ,]|\b(GET|POST|PUT|DELETE) [/…M]|…\/\w|\s\/\w+\b(?!\/)|query string/;

export function plain(text) {
  const sentences = (text.match(SENTENCE) ?? []).filter((own) => !ABOUT_THE_API.test(own.replace(QUOTED, "")));
  return (sentences.join("") || text).replace(QUOTED_OR_CODE, (whole, option, link = "", mark = "", value = "") => {
    if (!option) return whole;
    const title = value && Object.hasOwn(TITLES, option) && valueTitle(option, value);
    return `“${titleOf(option)}”${link}${title ? `“${title}”` : mark + value + mark}`;
  });
}

// An error's or a warning's sentences, without its remedies.
export const causeOf = ({ cause, message }) => plain(cause ?? message).trim();

export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
