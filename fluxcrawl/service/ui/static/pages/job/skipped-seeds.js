// The seeds that a job could not take.

import { call } from "../../api.js";
import { h } from "../../dom.js";
import { count, plural } from "../../format.js";
import { actionButton } from "../../parts/forms.js";

const SAVING_MS = 60_000;
const MOST_SHOWN = 10;

export function skippedSeeds({ id, skipped_seed_count: total }) {
  const load = () => call("GET", `/jobs/${id}/skipped-seeds`, { asBlob: true });
  return (
    total > 0 &&
    h(
      "p.muted",
      { "data-key": "skipped" },
      `${plural(total, "seed")} could not be taken. `,
      listButton(load),
    )
  );
}

/** `load` gives the CSV file. */
export function listButton(load) {
  return actionButton({ class: "link" }, "Download the list", async () => {
    const href = URL.createObjectURL(await load());
    h("a", { href, download: "skipped-seeds.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
  });
}

/** Of many errors that a refusal has in seeds, keeps the first few. `summary` offers them all. */
export function shortened({ errors, unlisted = 0 }, load) {
  const ofSeeds = errors.filter(({ field }) => /^(seeds|seed_lists|sitemaps)\b/.test(field));
  const total = `There are ${count(errors.length + unlisted)} errors. `;
  if (ofSeeds.length <= MOST_SHOWN)
    return { errors, summary: unlisted > 0 && `${total}The first:` };
  const hidden = new Set(ofSeeds.slice(MOST_SHOWN));
  return {
    errors: errors.filter((error) => !hidden.has(error)),
    summary: [total, listButton(load), " of all bad seeds. The first:"],
  };
}
