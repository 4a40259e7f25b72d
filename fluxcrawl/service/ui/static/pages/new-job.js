// Starts a crawl, from the short form or from YAML.

import { get, randomKey } from "../api.js";
import { h } from "../dom.js";
import { ask, confirmed } from "../parts/dialog.js";
import { form } from "../parts/forms.js";
import { card, choices, facts, heading } from "../parts/layout.js";
import { callout, prose } from "../parts/notices.js";
import { go, href } from "../places.js";
import { currentDraft, discardDraft } from "./draft.js";
import { trialCard } from "./job-trial.js";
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

/** Opens the editor on a copy of a job. It asks before it replaces a draft. */
export function startFrom({ yaml, file }) {
  const open = () => {
    discardDraft();
    currentDraft().adopt(yaml, file);
    go(["jobs", "new"], { as: "yaml" });
  };
  if (!currentDraft().hasContent) return open();
  const content = h("p", "You have begun to write another job.");
  ask({
    title: "Replace your draft?",
    content,
    verb: "Replace",
    isDestructive: true,
    action: open,
  });
}

export async function newJobPage({ query, signal }) {
  const asYaml = query.as === "yaml";
  const options = await get("/me/job-options", {}, signal);
  const draft = currentDraft();
  draft.form.offer(options);
  draft.mark({ errors: [] }, false);
  if (asYaml) draft.carryOver();
  const fields = asYaml
    ? [draft.yaml.element, draft.fileField]
    : [
        draft.hasYamlEdits && callout("warn", "The YAML has edits that this form does not show."),
        draft.form.seedsField,
        draft.fileField,
        draft.form.otherFields,
      ];
  const buttons = [
    h("button.primary", "Start crawl"),
    h("a.button.quiet", { href: href(["jobs"]), onclick: discardDraft }, "Cancel"),
  ];
  const modes = [
    ["Form", href(["jobs", "new"]), !asYaml],
    ["YAML", href(["jobs", "new"], { as: "yaml" }), asYaml],
  ];
  const submit = async () => (await mayLeaveOut(draft, asYaml)) && start(draft, asYaml);
  const content = [
    heading("New crawl"),
    choices("tabs", "How to describe it", modes),
    h(
      "div.columns.with-aside",
      h(
        "div.stack",
        card(null, null, h("div.padded", form(submit, fields, buttons))),
        asYaml && trialCard(draft, signal),
      ),
      asYaml ? yamlHelp() : formHelp(),
    ),
  ];
  return { title: "New crawl", content };
}

/** Asks before a start that would leave a part of the draft out. */
async function mayLeaveOut(draft, asYaml) {
  const parts = [!asYaml && draft.hasYamlEdits && "your edits of the YAML", draft.lostFile];
  const missing = parts.filter(Boolean).join(" and ");
  return (
    !missing ||
    confirmed({
      title: `Start without ${missing}?`,
      content: h("p", "The job gets only what this page shows now."),
      verb: "Start without",
      isDestructive: true,
    })
  );
}

async function start(draft, asYaml) {
  try {
    const job = await draft.send("/jobs", asYaml, { idempotencyKey: draft.idempotencyKey });
    if (draft === currentDraft()) discardDraft();
    warn(job.id, job.warnings);
    go(["jobs", job.id]);
  } catch (problem) {
    if (!problem.errors?.length) throw problem;
    if (problem.errors[0].field === "Idempotency-Key") return startAnother(draft, asYaml);
    const unplaced = draft.mark(problem, asYaml);
    document.querySelector("[aria-invalid=true]")?.focus();
    if (unplaced.length) throw problem;
  }
}

async function startAnother(draft, asYaml) {
  const question = {
    title: "Start a second job?",
    content: h("p", "An earlier start of this draft reached the service, though no answer came."),
    verb: "Start another",
  };
  if (!(await confirmed(question))) return;
  draft.idempotencyKey = randomKey();
  await start(draft, asYaml);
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
      "Every job has its pages as a table, a report of broken links and other faults, and a web archive (WACZ) to download.",
    ),
    h(
      "p",
      "For filters, extractors and settings, switch to YAML. What you typed here goes with you, and you can try extractors on a page there.",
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
