// The new job that is being written. It outlives the page and a reload, but not a change of client.

import { call, Problem, randomKey } from "../api.js";
import { h, patch } from "../dom.js";
import { ask } from "../parts/dialog.js";
import { contentOf, field, showErrors } from "../parts/forms.js";
import { maskErrors, withoutSecrets } from "../parts/secrets.js";
import { JobForm } from "./job-form.js";
import { JobYaml, seedFilePlace } from "./job-yaml.js";
import { shortened } from "./job/skipped-seeds.js";

const STORED_DRAFT = "fluxcrawl.draft";
const FILE_HINT = "Optional. A URL on each line, or a table with a column of URLs. Plain or gzip.";

class Draft {
  form = new JobForm(() => (this.#isFormNewer = true));
  yaml = new JobYaml(
    () => this.send("/jobs/check", true),
    () => this.#badSeeds(true),
  );
  file = h("input", { id: "seed-file", type: "file", onchange: () => this.#showFile() });
  #fileNote = h("span");
  fileField = field("Seed file", this.file, this.#fileNote);
  /** The name of a file that was chosen before a reload, which no page can choose again. */
  lostFile = null;
  /** Sent with each start, so that one whose answer was lost makes no second job. */
  idempotencyKey = randomKey();
  /** The editor's text as the form last wrote it. */
  #written = "";
  #isFormNewer = false;
  #isRestored = false;

  constructor(stored) {
    if (stored) {
      this.form.state = stored.form;
      this.yaml.text = stored.yaml;
      this.lostFile = stored.fileName;
      this.idempotencyKey = stored.idempotencyKey;
      this.#written = stored.written;
      this.#isFormNewer = stored.isFormNewer;
      this.#isRestored = true;
    }
    this.#showFile();
  }

  /** What the constructor takes. It has no secrets, since a browser may write it to disk. */
  get stored() {
    const { state } = this.form;
    return {
      form: { ...state, seeds: withoutSecrets(state.seeds) },
      yaml: withoutSecrets(this.yaml.text),
      written: withoutSecrets(this.#written),
      isFormNewer: this.#isFormNewer,
      fileName: this.file.files[0]?.name ?? this.lostFile,
      idempotencyKey: this.idempotencyKey,
    };
  }

  get hasYamlEdits() {
    return this.yaml.text !== this.#written;
  }

  get hasContent() {
    return !this.form.isEmpty || this.hasYamlEdits || this.file.files.length > 0;
  }

  adopt(yaml, file) {
    this.yaml.text = yaml;
    this.choose(file);
  }

  choose(file) {
    const chosen = new DataTransfer();
    if (file) chosen.items.add(file);
    [this.file.files, this.lostFile] = [chosen.files, null];
    this.#showFile();
  }

  /** Carries the form over to the editor, but never over what was typed there without asking. */
  carryOver() {
    const write = () => {
      this.yaml.text = this.#written = this.form.yaml;
      this.#isFormNewer = false;
      this.yaml.checkSoon();
    };
    if (!this.hasYamlEdits) return write();
    this.yaml.checkSoon();
    if (!this.#isFormNewer) return;
    const content = h(
      "p",
      "You have changed both the form and the YAML. Cancel keeps the YAML as it is.",
    );
    ask({
      title: "Replace the YAML with the form?",
      content,
      verb: "Replace",
      isDestructive: true,
      action: write,
    });
  }

  /** Posts the job and its file. `options` are those of `call`. */
  async send(path, asYaml, options) {
    const [file] = this.file.files;
    const errors = asYaml ? [] : this.form.errors(Boolean(file));
    if (this.#isRestored) {
      const masked = maskErrors(asYaml ? this.yaml.text : this.form.state.seeds);
      errors.push(...masked.map((error) => ({ ...error, field: "seeds" })));
    }
    if (errors.length)
      throw new Problem({ status: 422, title: "Invalid job", detail: errors[0].detail, errors });

    const text = asYaml ? this.yaml.text : JSON.stringify(this.form.job);
    const type = `application/${asYaml ? "yaml" : "json"}`;
    if (!file) return call("POST", path, { ...options, body: text, type });
    const body = new FormData();
    body.append("job", new Blob([text]));
    body.append("seeds", await contentOf(file), file.name);
    try {
      return await call("POST", path, { ...options, body });
    } catch (problem) {
      // A seed in the text is `seeds[2]`.
      for (const error of problem.errors ?? []) error.isInFile = error.field === "seeds";
      throw problem;
    }
  }

  /** Shows a problem's errors where they are, and gives those that have no place. */
  mark(problem, asYaml) {
    if (asYaml) {
      this.yaml.mark(problem);
      return [];
    }
    const { errors, summary } = shortened(problem, () => this.#badSeeds(false));
    const inFile = errors.filter((error) => error.isInFile);
    const total = summary ? [summary] : [];
    const messages = inFile.map((error) => seedFilePlace(error) + error.detail);
    const others = errors.filter((error) => !error.isInFile);
    showErrors(this.file, inFile.length ? [...total, ...messages] : []);
    return this.form.mark(others, inFile.length ? [] : total);
  }

  #badSeeds(asYaml) {
    return this.send("/jobs/check-seeds", asYaml, { asBlob: true });
  }

  #showFile() {
    const isChosen = this.file.files.length > 0;
    if (isChosen) this.lostFile = null;
    const remove = () => {
      this.choose(null);
      this.file.focus();
    };
    patch(
      this.#fileNote,
      this.lostFile
        ? h("strong", `${this.lostFile} was not kept when the page was left. Choose it again.`)
        : FILE_HINT,
      isChosen && [
        h("br"),
        h("button.link", { type: "button", onclick: remove }, "Remove the file"),
      ],
    );
    this.mark({ errors: [] }, false);
    this.yaml.checkSoon();
  }
}

let draft, owner;

export const currentDraft = () => (draft ??= new Draft());

export function discardDraft() {
  draft = null;
  sessionStorage.removeItem(STORED_DRAFT);
}

/** Call it whenever a client has signed in. It takes up their draft, and drops any other's. */
export function openDraftOf(clientId) {
  if (owner === clientId) return;
  const stored = JSON.parse(sessionStorage.getItem(STORED_DRAFT));
  discardDraft();
  owner = clientId;
  if (stored?.owner === owner) draft = new Draft(stored);
}

/** False if the browser has no room for it. */
function saveDraft() {
  if (!draft) return true;
  sessionStorage.removeItem(STORED_DRAFT);
  try {
    if (draft.hasContent || draft.lostFile)
      sessionStorage.setItem(STORED_DRAFT, JSON.stringify({ owner, ...draft.stored }));
    return true;
  } catch {
    return false;
  }
}

addEventListener("beforeunload", (event) => saveDraft() || event.preventDefault());
// A phone closes a hidden tab with no further event.
document.addEventListener("visibilitychange", () => document.hidden && saveDraft());
