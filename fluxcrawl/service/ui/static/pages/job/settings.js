// What a job was created with.

import { h } from "../../dom.js";
import { moment } from "../../format.js";
import { codeBlock } from "../../parts/code.js";
import { card, facts } from "../../parts/layout.js";

export function settingsTab({ job }) {
  const about = facts([
    ["Id", h("span.mono", job.id)],
    ["Owner", h("span.mono", job.owner)],
    ["Started", moment(job.created_at)],
    ["Ended", job.ended_at && moment(job.ended_at)],
  ]);
  return h(
    "div.columns",
    codeBlock("As submitted, without seeds or secrets", JSON.stringify(job.submitted, null, 2)),
    card("About", null, h("div.padded", about)),
  );
}
