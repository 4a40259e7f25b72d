// The seeds that a job could not take.

import { call } from "../../api.js";
import { h } from "../../dom.js";
import { plural } from "../../format.js";
import { actionButton } from "../../parts/forms.js";

const SAVING_MS = 60_000;

export function skippedSeeds({ id, skipped_seed_count: total }) {
  const download = async () => {
    const href = URL.createObjectURL(
      await call("GET", `/jobs/${id}/skipped-seeds`, { asBlob: true }),
    );
    h("a", { href, download: "skipped-seeds.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
  };
  return (
    total > 0 &&
    h(
      "p.muted",
      { "data-key": "skipped" },
      `${plural(total, "seed")} could not be taken. `,
      actionButton({ class: "link" }, "Download the list", download),
    )
  );
}
