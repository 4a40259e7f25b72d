// A job's results as files.

import { call, get } from "../../api.js";
import { h } from "../../dom.js";
import { codeBlock } from "../../parts/code.js";
import { actionButton } from "../../parts/forms.js";
import { card } from "../../parts/layout.js";
import { live } from "../../parts/live.js";
import { announce, prose } from "../../parts/notices.js";

const FORMATS = { csv: "CSV", jsonl: "JSON Lines", json: "JSON", tsv: "TSV", parquet: "Parquet" };
// Where the decimal sign is a comma, Excel splits a CSV file at semicolons.
const EXCEL = (0.5).toLocaleString().includes(",") ? "semicolon" : "comma";

export function downloadsTab({ job, at, signal }) {
  const line = (title, hint, formats, query, refusal) => {
    const button = ([format, label]) =>
      actionButton({ "aria-label": `${title} as ${label}` }, label, () =>
        download(at, { ...query, format, excel: format === "csv" && EXCEL }),
      );
    return h(
      "li.heading",
      h("div", h("span.name", title), h("span.sub", refusal ? prose(refusal) : hint)),
      !refusal && h("div.row", Object.entries(formats).map(button)),
    );
  };
  const draw = async () => {
    const { markdown, wacz } = await get(`${at}/export/unavailable`, {}, signal);
    const ofRecords = "A row for each record of this extractor.";
    const ofChunks = "The Markdown, split at headings for a retrieval index.";
    return h(
      "ul.downloads",
      line("Pages", "A row for each URL, with its status, title and text.", FORMATS),
      job.extractors.map((records) => line(records, ofRecords, FORMATS, { records })),
      line("Markdown", "A file for each page.", { markdown: "ZIP" }, {}, markdown),
      line("Chunks", ofChunks, FORMATS, { chunks: true }, markdown),
      line("Report", "Broken links, redirects, titles and more.", { report: "HTML" }),
      line("Web archive", "The responses as they came, for replay.", { wacz: "WACZ" }, {}, wacz),
      h(
        "li.muted",
        "CSV is made for Excel, which takes 32,767 characters in a cell. The others cut none.",
      ),
    );
  };
  const url = new URL(`api/v1${at}/export?format=csv`, location.href);
  return [
    card(
      "Download",
      !job.ended_at && h("span.muted", "A file has what is there so far."),
      live(signal, draw),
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
