// The warnings that came with a job's creation or change. No later answer has them.

import { h } from "../../dom.js";
import { callout, prose } from "../../parts/notices.js";
import { here } from "../../places.js";
import { refresh } from "../../polling.js";

const MOST_SKIPPED_LINES = 3;
let latest = { warnings: [] };

/** They show until they are dismissed or replaced, or the job's pages are left. */
export function warn(id, warnings) {
  // The job's page has the total of skipped lines and their list, so a few examples will do.
  const isSkipped = (warning) =>
    /^(Line \d+ of the seed file is|\S+ more lines are) skipped/.test(warning);
  const examples = warnings.filter(isSkipped).slice(0, MOST_SKIPPED_LINES);
  latest = { id, warnings: [...warnings.filter((warning) => !isSkipped(warning)), ...examples] };
}

export function warningsOf(job) {
  if (job.id !== latest.id || !latest.warnings.length) return null;
  const dismiss = () => {
    warn(null, []);
    refresh();
  };
  return callout(
    "warn",
    latest.warnings.map((warning) => h("p", prose(warning))),
    h("button.link", { onclick: dismiss }, "Dismiss"),
  );
}

addEventListener("hashchange", () => here().path[1] === latest.id || warn(null, []));
