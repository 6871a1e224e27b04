// A chosen file with the options to send it with: what training, scoring and outcomes have in common.

import { ask } from "./api.js";
import { Task } from "./state.js";
import { redraw } from "./view.js";

export const READING_OPTIONS = ["sheet", "header", "encoding", "delimiter", "decimal", "na_values"];

const LISTS = ["na_values", "verbatim"];

export const pick = (object, names) => Object.fromEntries(Object.entries(object).filter(([name]) => names.includes(name)));
export const omit = (object, names) => Object.fromEntries(Object.entries(object).filter(([name]) => !names.includes(name)));

export class FileForm {
  file = null;
  // The options that are set, by their names in the API.
  choices = {};
  reading = new Task();

  get preview() {
    return this.reading.result;
  }

  get columnNames() {
    return this.preview?.columns.map(({ name }) => name) ?? [];
  }

  // The file's own header for a column, which may differ in case and spacing, as the server allows.
  headerFor(name) {
    const key = (own) => own.normalize("NFKC").toLowerCase().replace(/[\s_.-]+/g, "");
    const names = this.columnNames;
    return names.includes(name) ? name : names.find((own) => key(own) === key(name));
  }

  takes(option) {
    return READING_OPTIONS.includes(option);
  }

  choose(option, value) {
    this.choices = value === null ? omit(this.choices, [option]) : { ...this.choices, [option]: value };
    redraw();
  }

  apply({ option, value, lists_column }, column) {
    const given = lists_column ? column : value;
    this.choose(option, LISTS.includes(option) ? [...new Set(this.choices[option]).add(String(given))] : given);
  }

  hasApplied({ option, value, lists_column }, column) {
    return [this.choices[option]].flat().map(String).includes(String(lists_column ? column : value));
  }

  askForPreview(more, signal) {
    return ask("preview", { file: this.file, query: { ...pick(this.choices, READING_OPTIONS), ...more }, signal });
  }
}
