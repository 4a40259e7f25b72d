// A job's results as files.

import { call } from "../../api.js";
import { h } from "../../dom.js";
import { codeBlock } from "../../parts/code.js";
import { actionButton } from "../../parts/forms.js";
import { card } from "../../parts/layout.js";
import { announce } from "../../parts/notices.js";

const FORMATS = { csv: "CSV", jsonl: "JSON Lines", json: "JSON", tsv: "TSV", parquet: "Parquet" };

export function downloadsTab({ job, at }) {
  const line = (title, hint, records) =>
    h(
      "li.heading",
      h("div", h("span.name", title), h("span.sub", hint)),
      h(
        "div.row",
        Object.entries(FORMATS).map(([format, label]) =>
          actionButton({ "aria-label": `${title} as ${label}` }, label, () =>
            download(at, { format, records }),
          ),
        ),
      ),
    );
  const url = new URL(`api/v1${at}/export?format=csv`, location.href);
  return [
    card(
      "Download",
      !job.ended_at && h("span.muted", "A file has what is there so far."),
      h(
        "ul.downloads",
        line("Pages", "A row for each URL, with its status, title and text."),
        job.extractors.map((name) => line(name, "A row for each record of this extractor.", name)),
      ),
    ),
    codeBlock(
      "The same from a script",
      `curl -OJ -H "Authorization: Bearer $FLUXCRAWL_API_KEY" \\\n  '${url}'`,
    ),
  ];
}

/** By a signed link, so that the browser streams the file to disk and no URL holds the key. */
async function download(at, query) {
  const { url } = await call("POST", `${at}/export-link`, { query });
  // The service may know itself by another name than the one that this browser reached it by.
  const path = url.slice(url.lastIndexOf("/downloads/") + 1);
  h("a", { href: path, download: true }).click();
  announce("The download is starting.");
}
