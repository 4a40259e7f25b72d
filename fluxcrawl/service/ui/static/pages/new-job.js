// Starts a crawl, from the short form or from YAML.

import { call } from "../api.js";
import { h } from "../dom.js";
import { ask } from "../parts/dialog.js";
import { contentOf, field, form, showErrors } from "../parts/forms.js";
import { card, choices, facts, heading } from "../parts/layout.js";
import { prose } from "../parts/notices.js";
import { go, href } from "../places.js";
import { JobForm } from "./job-form.js";
import { JobYaml, seedFilePlace } from "./job-yaml.js";
import { warn } from "./job/warnings.js";

const FIELDS = [
  ["seeds", "URLs to start from. Also `seed_lists` and `sitemaps`, by URL."],
  ["scope", "`host`, `domain`, `prefix` or `any`."],
  ["limits", "`pages`, `depth`, `pages_per_host`, `seconds`."],
  ["filters", "`links` to follow and `content` to keep."],
  ["extractors", "Records to take from pages, by name."],
  ["stores", "Which of the service's stores also get the pages."],
  ["config", "Settings, as in a flux file."],
];

/** What has been typed. It outlives the page, so that looking at another one loses nothing. */
class Draft {
  form = new JobForm();
  yaml = new JobYaml(() => this.send("/jobs/check", true));
  file = h("input", { id: "seed-file", type: "file", onchange: () => this.yaml.checkSoon() });
  fileField = field("Seed file", this.file, "Optional. A URL on each line, plain or gzip.");
  #written = "";

  get hasContent() {
    const isEdited = this.form.yaml !== new JobForm().yaml || this.yaml.text !== this.#written;
    return isEdited || this.file.files.length > 0;
  }

  adopt(yaml, file) {
    const chosen = new DataTransfer();
    if (file) chosen.items.add(file);
    [this.yaml.text, this.#written, this.file.files] = [yaml, this.form.yaml, chosen.files];
  }

  /** Carries the form over to the editor, but never over what was typed there without asking. */
  carryOver() {
    const [before, now] = [this.#written, this.form.yaml];
    const write = () => {
      this.yaml.text = this.#written = now;
      this.yaml.checkSoon();
    };
    if (this.yaml.text === before) return write();
    this.yaml.checkSoon();
    if (now === before) return;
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

  async send(path, asYaml) {
    const text = asYaml ? this.yaml.text : JSON.stringify(this.form.job);
    const [file] = this.file.files;
    if (!file)
      return call("POST", path, { body: text, type: `application/${asYaml ? "yaml" : "json"}` });
    const body = new FormData();
    body.append("job", new Blob([text]));
    body.append("seeds", await contentOf(file));
    try {
      return await call("POST", path, { body });
    } catch (problem) {
      // A seed in the text is `seeds[2]`.
      for (const error of problem.errors ?? []) error.isInFile = error.field === "seeds";
      throw problem;
    }
  }

  /** Gives the errors that have no place. */
  mark(errors, asYaml) {
    if (asYaml) {
      this.yaml.mark(errors);
      return [];
    }
    showErrors(
      this.file,
      errors.filter((error) => error.isInFile).map((error) => seedFilePlace(error) + error.detail),
    );
    return this.form.mark(errors.filter((error) => !error.isInFile));
  }
}

let draft;

/** Opens the editor on a copy of a job. It asks before it replaces a draft. */
export function startFrom({ yaml, file }) {
  const open = () => {
    draft = new Draft();
    draft.adopt(yaml, file);
    go(["jobs", "new"], { as: "yaml" });
  };
  if (!draft?.hasContent) return open();
  const content = h("p", "You have begun to write another job.");
  ask({
    title: "Replace your draft?",
    content,
    verb: "Replace",
    isDestructive: true,
    action: open,
  });
}

export function newJobPage({ query }) {
  const asYaml = query.as === "yaml";
  draft ??= new Draft();
  if (asYaml) draft.carryOver();
  const fields = asYaml
    ? [draft.yaml.element, draft.fileField]
    : [draft.form.seedsField, draft.fileField, draft.form.otherFields];
  const buttons = [
    h("button.primary", "Start crawl"),
    h("a.button.quiet", { href: href(["jobs"]) }, "Cancel"),
  ];
  const modes = [
    ["Form", href(["jobs", "new"]), !asYaml],
    ["YAML", href(["jobs", "new"], { as: "yaml" }), asYaml],
  ];
  const content = [
    heading("New crawl"),
    choices("tabs", "How to describe it", modes),
    h(
      "div.columns.with-aside",
      card(
        null,
        null,
        h(
          "div.padded",
          form(() => submit(asYaml), fields, buttons),
        ),
      ),
      asYaml ? yamlHelp() : formHelp(),
    ),
  ];
  return { title: "New crawl", content };
}

async function submit(asYaml) {
  try {
    const job = await draft.send("/jobs", asYaml);
    draft = null;
    warn(job.id, job.warnings);
    go(["jobs", job.id]);
  } catch (problem) {
    if (!problem.errors?.length) throw problem;
    const unplaced = draft.mark(problem.errors, asYaml);
    document.querySelector("[aria-invalid=true]")?.focus();
    if (unplaced.length) throw problem;
  }
}

function formHelp() {
  return h(
    "aside.stack",
    h("h2", "What happens"),
    h(
      "p",
      "The crawl starts at once. It obeys robots.txt, pauses between requests to a host, and ends when no link is left or a limit is reached.",
    ),
    h(
      "p",
      "For filters, extractors and settings, switch to YAML. What you typed here goes with you.",
    ),
  );
}

function yamlHelp() {
  return h(
    "aside.stack",
    h("h2", "Fields"),
    facts(FIELDS.map(([name, meaning]) => [h("code", name), prose(meaning)])),
    h(
      "p",
      "Ctrl+Enter starts the crawl. The ",
      h("a", { href: "docs#create_job", target: "_blank" }, "API reference"),
      " has every field.",
    ),
  );
}
