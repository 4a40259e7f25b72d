// What can be done to a job.

import { call, create } from "../../api.js";
import { h } from "../../dom.js";
import { plural } from "../../format.js";
import { ask } from "../../parts/dialog.js";
import { actionButton, contentOf, field, showErrors } from "../../parts/forms.js";
import { announce } from "../../parts/notices.js";
import { go } from "../../places.js";
import { refresh } from "../../polling.js";
import { startFrom } from "../new-job.js";
import { copyOf } from "./definition.js";
import { shortened } from "./skipped-seeds.js";

export function actions(job) {
  const steer = (id, text, verb) =>
    actionButton({ id }, text, async () => {
      await call("POST", `/jobs/${job.id}/${verb}`);
      refresh();
    });
  const isActive = ["running", "paused"].includes(job.state);
  const isAtPageLimit = job.limit_reached && job.limit_reached.name !== "seconds";
  const hasWorkLeft =
    !isAtPageLimit &&
    (job.state !== "finished" || job.next_due_at || job.limit_reached || job.counts.waiting > 0);
  const mayRetry = job.ended_at && job.counts.failed > 0 && !isAtPageLimit;
  // Pause and its opposite are one button, so that it keeps the focus.
  return [
    job.state === "running" && steer("toggle", "Pause", "pause"),
    job.state !== "running" &&
      Boolean(hasWorkLeft) &&
      steer("toggle", isActive ? "Resume" : "Start", "start"),
    isActive && steer("stop", "Stop", "stop"),
    mayRetry && steer("retry", "Retry failed", "retry"),
    h("button", { id: "add", onclick: () => addSeeds(job) }, "Add seeds"),
    !isActive && actionButton({ id: "rerun" }, "Run again", () => rerun(job)),
    actionButton({ id: "copy" }, "Copy", async () => startFrom(await copyOf(job))),
    h("button", { id: "delete", onclick: () => remove(job) }, "Delete"),
  ];
}

async function rerun(job) {
  const { id } = await create(`/jobs/${job.id}/rerun`);
  announce("This is a new job. The earlier one keeps its results.");
  go(["jobs", id]);
}

function remove(job) {
  ask({
    title: "Delete this job?",
    content: h(
      "p",
      h("strong", job.name),
      " is stopped, and its pages and records are deleted. This cannot be undone.",
    ),
    verb: "Delete job",
    isDestructive: true,
    action: async () => {
      await call("DELETE", `/jobs/${job.id}`);
      announce("The job is deleted.");
      go(["jobs"]);
    },
  });
}

function addSeeds(job) {
  const text = h("textarea.mono", {
    id: "more-seeds",
    rows: 5,
    spellcheck: "false",
    autocapitalize: "off",
  });
  const file = h("input", { id: "more-file", type: "file" });
  const wording = ({ line, detail }) => (line ? `Line ${line}: ${detail}` : detail);

  let limit;

  /** Gives how many were new. Lines that are no seeds are shown at `control`. */
  const send = async (control, body, type = "text/plain") => {
    try {
      const { added, skipped, skipped_count, limit_reached } = await call(
        "POST",
        `/jobs/${job.id}/seeds`,
        {
          body,
          type,
        },
      );
      const { errors, summary } = shortened(
        { errors: skipped, unlisted: skipped_count - skipped.length },
        () => call("GET", `/jobs/${job.id}/skipped-seeds`, { asBlob: true }),
      );
      const lines = errors.map((seed) => `Skipped. ${wording(seed)}`);
      showErrors(control, [summary, ...lines].filter(Boolean));
      limit = limit_reached;
      return added;
    } catch (problem) {
      if (!problem.errors?.length) throw problem;
      const form = new FormData();
      form.append("seeds", new Blob([body], { type }));
      const load = () => call("POST", "/jobs/check-seeds", { body: form, asBlob: true });
      const { errors, summary } = shortened(problem, load);
      showErrors(control, [summary, ...errors.map(wording)].filter(Boolean));
      return 0;
    }
  };
  const action = async () => {
    const [chosen] = file.files;
    const isTyped = Boolean(text.value.trim());
    showErrors(text, isTyped || chosen ? [] : ["Give a URL, or choose a file."]);
    showErrors(file, []);
    let added = 0;
    if (isTyped) added += await send(text, text.value);
    const type = /\.csv(\.gz)?$/i.test(chosen?.name) ? "text/csv" : undefined;
    if (chosen) added += await send(file, await contentOf(chosen), type);
    const wrong = text.form.querySelector("[aria-invalid=true]");
    const news = `Added ${plural(added, "seed")}.${limit ? " Raise the limit to go on." : ""}`;
    if (added || !wrong) announce(added ? news : "The job had all of these already.");
    refresh();
    wrong?.focus();
    return !wrong;
  };
  const content = [
    field("Seeds", text, "One URL on each line. A finished job runs again."),
    field("Seed file", file),
  ];
  ask({ title: "Add seeds", content, verb: "Add", action });
}
