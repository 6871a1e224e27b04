// The state of a training that is being prepared: its file, its choices, and what they ask of the server.

import { ask, modelPath, refusal } from "./api.js";
import { FileForm, READING_OPTIONS, omit, pick } from "./file_form.js";
import { runJob } from "./jobs.js";
import { Task, forget, kept } from "./state.js";
import { redraw } from "./view.js";

// The option that gives a column each type.
export const TYPE_OPTIONS = { number: "numeric", category: "categorical", date: "dates", text: "text", ignored: "ignore" };

const OF_TYPING = ["target", "flexible"];
const OF_CANDIDATE = ["kind", "flexible"];
const OF_LABELS = ["positive", "classes", "priors"];

const typeOfOption = (option) => Object.keys(TYPE_OPTIONS).find((type) => TYPE_OPTIONS[type] === option);

// The file that this tab trained a version from, so that training again needn't ask for it.
const fileOf = ({ model, version }) => kept(["file", model, version], () => ({ file: null }));

const formKey = (version) => ["train", version?.model, version?.version];

// The form that trains a version again, or without one, a new model. It is kept until it has done so.
export const formToTrain = (version) => kept(formKey(version), () => new TrainingForm(version));

class TrainingForm extends FileForm {
  name = "";
  // The types that were chosen, by column. The others are left to the server.
  types = new Map();
  training = new Task();
  comparison = new Task();
  #promote = null;
  #earlierTypes = new Map();
  #foundTaken = new Set();
  #isNewFile = false;
  #fitted = { file: null, names: [] };

  // `earlier` is the version to start from, if any.
  constructor(earlier) {
    super();
    this.earlier = earlier;
    if (!earlier) return;
    this.rename(earlier.model);
    this.choices = omit(earlier.choices, Object.values(TYPE_OPTIONS));
    if (earlier.positive !== null) this.choices.positive = earlier.positive;
    for (const [type, option] of Object.entries(TYPE_OPTIONS)) {
      for (const name of earlier.choices[option] ?? []) this.types.set(name, type);
    }
    this.#earlierTypes = new Map(earlier.columns.map(({ name, type }) => [name, type]));
    if (fileOf(earlier).file) this.open(fileOf(earlier).file);
  }

  // The commonest first.
  get classes() {
    return this.choices.classes ?? this.preview?.columns.find(({ name }) => name === this.choices.target)?.classes ?? [];
  }

  // Unless it is chosen, the rarer of two, which is nearly always the one of interest.
  get positive() {
    return this.classes.find((label) => String(label) === String(this.choices.positive)) ?? this.classes[1];
  }

  takes(option) {
    return Boolean(option) && !["like", "version", "promote"].includes(option);
  }

  async open(file) {
    this.file = file;
    this.#isNewFile = true;
    this.#clearAnswers();
    this.reading.clear();
    await this.read();
  }

  // The log is the server's own CSV, however the earlier version's file had to be read.
  openLog(file) {
    this.choices = { ...omit(this.choices, READING_OPTIONS), ...pick(this.choices, ["na_values"]) };
    return this.open(file);
  }

  async read() {
    const preview = await this.reading.run("Reading", async (signal) => {
      const read = () => this.askForPreview(pick(this.choices, OF_TYPING), signal);
      const isFirstTry = this.#isNewFile && !this.reading.error;
      return read().catch((error) => {
        const fresh = omit(this.choices, READING_OPTIONS);
        if (!(isFirstTry && error.code) || Object.keys(fresh).length === Object.keys(this.choices).length) throw error;
        // The last file's sheet or encoding needn't suit this one.
        this.choices = fresh;
        return read();
      }).finally(() => signal.aborted || (this.#isNewFile = false));
    });
    if (preview) this.#fitChoicesToFile();
  }

  choose(option, value) {
    if (option === "target") [this.choices, this.#promote] = [omit(this.choices, OF_LABELS), null];
    if (option === "holdout") this.choices = omit(this.choices, ["folds"]);
    super.choose(option, value);
    // A comparison tries each kind and shape, but holds only for the other choices that it was made with.
    if (!OF_CANDIDATE.includes(option)) this.comparison.clear();
    if (this.file && [...READING_OPTIONS, ...OF_TYPING].includes(option)) this.read();
  }

  typeOf({ name, type }) {
    return this.types.get(name) ?? (this.choices.features?.includes(name) === false ? "ignored" : type);
  }

  setType(name, type) {
    this.types.set(name, type);
    this.comparison.clear();
  }

  apply(remedy, column) {
    const type = typeOfOption(remedy.option);
    return type ? this.setType(column, type) : super.apply(remedy, column);
  }

  hasApplied(remedy, column) {
    const type = typeOfOption(remedy.option);
    return type ? this.types.get(column) === type : super.hasApplied(remedy, column);
  }

  rename(name) {
    this.name = name;
    this.setPromote(null);
  }

  setPromote(promote) {
    this.#promote = promote;
    redraw();
  }

  // What the name means among these models: whether it is taken, and on what terms its live version is replaced.
  release(models) {
    const listed = models.find(({ model }) => model === this.name);
    const liveTarget = listed?.live ? listed.target : null;
    const otherTarget = liveTarget && this.headerFor(liveTarget) !== this.choices.target ? liveTarget : null;
    // Another model's live version, or one of another column, is replaced only by a choice that was made for it.
    const isRoutine = this.name === this.earlier?.model && !otherTarget;
    const isTaken = Boolean(listed) || this.#foundTaken.has(this.name);
    return { isTaken, otherTarget, promote: this.#promote ?? (isRoutine ? "unless_broken" : null) };
  }

  compare() {
    const query = omit(this.#query(), OF_CANDIDATE);
    if (!this.training.doing) this.training.clear();
    this.comparison.clear();
    this.comparison.run("Comparing", (signal) => ask("compare", { file: this.file, query, signal }));
    this.comparison.set({ cancel: () => this.comparison.clear() });
  }

  async train(models) {
    if (this.training.doing) return;
    const { file, name } = this;
    const { isTaken, promote } = this.release(models);
    const query = { ...this.#query(), promote: isTaken && promote !== "unless_broken" ? promote : null };
    const request = { file, query, headers: isTaken ? {} : { "If-None-Match": "*" } };
    const version = await this.training.run("Sending the file", () => runJob(modelPath(name, "train"), request, this.training).catch((error) => {
      if (error.code !== "model_exists") throw error;
      this.#foundTaken.add(name);
      const detail = `The name “${name}” has been taken since this page was loaded, so nothing was trained. Give another name, or say whether to replace that model's live version.`;
      throw refusal({ code: error.code, detail });
    }));
    if (!version) return;
    fileOf(version).file = file;
    forget(formKey(this.earlier));
  }

  #query() {
    const { target, features } = this.choices;
    const columns = this.preview.columns.filter(({ name }) => name !== target);
    const names = columns.map(({ name }) => name);
    const query = this.classes.length === 2 ? { ...this.choices, positive: this.positive } : omit(this.choices, ["positive", "threshold"]);
    for (const [type, option] of Object.entries(TYPE_OPTIONS)) query[option] = names.filter((name) => this.types.get(name) === type);
    query.segment_by = this.choices.segment_by?.filter((name) => names.includes(name));
    const learnt = columns.filter((column) => this.typeOf(column) !== "ignored").map(({ name }) => name);
    query.verbatim = this.choices.verbatim?.filter((name) => name === target || (learnt.includes(name) && (this.types.get(name) ?? "category") === "category"));
    // Callers may rely on the order that this list gave the columns.
    if (features) query.features = [...new Set([...features, ...learnt])].filter((name) => learnt.includes(name));
    return query;
  }

  #clearAnswers() {
    this.comparison.clear();
    if (!this.training.doing) this.training.clear();
  }

  // A corrected file keeps the choices. One that lacks most of the last one's columns starts afresh.
  #fitChoicesToFile() {
    const { file, names } = this.#fitted;
    const isAlike = names.filter((name) => this.headerFor(name)).length > names.length / 2;
    if (!this.earlier && file !== this.file && !isAlike) {
      this.choices = pick(this.choices, READING_OPTIONS);
      this.types.clear();
      this.rename(nameFor(this.file));
    }
    this.#fitted = { file: this.file, names: this.columnNames };
    const respelt = (name) => this.headerFor(name) ?? name;
    // A JSON file may name its own target, which the preview then gives no type.
    const ownTarget = this.preview.input.format === "json" && this.preview.columns.find(({ type, reason }) => !type && !reason)?.name;
    const target = (this.choices.target && this.headerFor(this.choices.target)) || ownTarget;
    this.choices = target ? { ...this.choices, target } : omit(this.choices, ["target"]);
    for (const option of ["features", "segment_by", "verbatim"].filter((own) => own in this.choices)) {
      this.choices[option] = this.choices[option].map(respelt);
    }
    this.types = new Map([...this.types].map(([name, type]) => [respelt(name), type]));
    this.#keepEarlierTypes();
    redraw();
  }

  // A column keeps the type that it had in the earlier version, whatever it looks like now.
  #keepEarlierTypes() {
    const found = new Map(this.preview.columns.map((column) => [column.name, column]));
    for (const [name, type] of this.#earlierTypes) {
      const column = found.get(this.headerFor(name));
      if (!column) continue;
      this.#earlierTypes.delete(name);
      if (type in TYPE_OPTIONS && !this.types.has(column.name) && this.typeOf(column) !== type) this.types.set(column.name, type);
    }
  }
}

function nameFor(file) {
  const stem = file.name.replace(/\.[^.]*(\.gz|\.zip)?$/, "");
  return stem.replace(/[^\p{L}\p{M}\p{N}_.-]+/gu, "-").replace(/^[_.-]+|-+$/g, "").slice(0, 64);
}
