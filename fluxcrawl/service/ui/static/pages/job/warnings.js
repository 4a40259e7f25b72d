// The warnings that came with a job's creation or change. No later answer has them.

import { h } from "../../dom.js";
import { callout, prose } from "../../parts/notices.js";
import { here } from "../../places.js";
import { refresh } from "../../polling.js";

let latest = { warnings: [] };

/** They show until they are dismissed or replaced, or the job's pages are left. */
export function warn(id, warnings) {
  latest = { id, warnings };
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
