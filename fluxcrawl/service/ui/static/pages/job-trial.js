// Tries a draft's extractors on one page, and shows their records.

import { h, patch } from "../dom.js";
import { count, plural } from "../format.js";
import { field, form, showErrors } from "../parts/forms.js";
import { card, table } from "../parts/layout.js";
import { callout, loading, prose } from "../parts/notices.js";
import { crawledLink, recordCell } from "../parts/values.js";

export function trialCard(draft, signal) {
  const url = h("input", {
    id: "trial-url",
    type: "url",
    placeholder: "The first seed",
    spellcheck: "false",
    autocapitalize: "off",
  });
  const result = h("div.stack.report.trial", { role: "status" });
  const submit = async () => {
    showErrors(url, []);
    result.classList.remove("stale");
    patch(result, loading("Fetching the page…"));
    try {
      const query = { url: url.value.trim() };
      patch(result, outcome(await draft.send("/jobs/try", true, { query })));
    } catch (problem) {
      patch(result);
      if (!problem.errors?.length) throw problem;
      if (problem.errors[0].field === "url") return showErrors(url, [problem.errors[0].detail]);
      draft.mark(problem, true);
      patch(result, callout("bad", "The job has errors. They are marked above."));
    }
  };
  const outdate = () => result.classList.add("stale");
  draft.yaml.element.addEventListener("input", outdate, { signal });
  const hint = "The page is fetched as the job would fetch it, and nothing is kept.";
  return card(
    "Try the extractors",
    null,
    h(
      "div.padded.stack",
      form(submit, field("Page to try", url, hint), h("button", "Try")),
      result,
    ),
  );
}

function outcome({ url, error, extractors }) {
  const none = "The page was fetched, but the job has no `extractors`.";
  return [
    h("p", crawledLink(url)),
    error ? callout("bad", prose(error)) : !extractors.length && callout("warn", prose(none)),
    extractors.map(found),
  ];
}

function found({ name, applies, total, records, notes }) {
  const part =
    records.length < total ? `, of which these are the first ${count(records.length)}` : "";
  const summary = applies ? plural(total, "record") + part : "Its filter does not accept this page";
  const columns = Object.keys(records[0] ?? {}).map((key) => [
    key,
    (record) => recordCell(record[key]),
    "free",
  ]);
  return h(
    "section.stack",
    h("h3", name, " ", h("span.muted", summary)),
    notes.map((note) => callout("warn", prose(note))),
    records.length > 0 && table(columns, records, (_, index) => index),
  );
}
