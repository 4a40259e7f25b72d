// What became of one URL.

import { get } from "../../api.js";
import { h } from "../../dom.js";
import { count, moment } from "../../format.js";
import { card, facts, table } from "../../parts/layout.js";
import { live } from "../../parts/live.js";
import { empty } from "../../parts/notices.js";
import { crawledLink, nothing, statusBadge } from "../../parts/values.js";
import { href } from "../../places.js";

const TEXT_SHOWN = 20_000;
const VISITS = [
  ["When", (visit) => moment(visit.at), "main"],
  ["Status", (visit) => statusBadge(visit.status)],
  ["HTTP", (visit) => visit.http_status ?? nothing(), "number"],
  ["Detail", (visit) => visit.detail ?? nothing(), "detail muted"],
];

/** `filters` are those of the list that the link is in, for the way back. */
export function storyLink(job, url, title, filters = {}) {
  return h("a.name", { href: href(["jobs", job.id, "pages"], { ...filters, url }) }, title || url);
}

export function story({ job, at, query: { url, ...filters }, signal }) {
  const draw = async () => {
    const page = await get(`${at}/url`, { url }, signal);
    if (page.not_followed.length) return notFollowed(job, page);
    const waits = job.ended_at ? "The job ended before its turn." : "This URL waits for its turn.";
    const visits = page.history.length
      ? table(VISITS, page.history, (_, index) => index)
      : empty("Not tried yet", waits);
    const cutoff = page.history_deleted_before;
    const deleted = cutoff && h("p", `Retention has deleted visits from before ${moment(cutoff)}.`);
    return h(
      "div.stack",
      h("div.subject", h("h2", page.title || "No title"), h("p", crawledLink(page.url))),
      h(
        "div.columns",
        h("div.stack", card("Visits", null, visits), deleted, page.text && text(page.text)),
        card("Details", null, h("div.padded", details(page))),
      ),
    );
  };
  return [
    h("p", h("a.back", { href: href(["jobs", job.id, "pages"], filters) }, "← Pages")),
    live(signal, draw),
  ];
}

function notFollowed(job, page) {
  const rule = ({ rule, trap_pattern }) => [
    rule ? h("code", rule) : "It was not recorded",
    trap_pattern && h("span.sub", `Held back as a possible trap: ${trap_pattern}`),
  ];
  const source = ({ linked_from }) => (linked_from ? storyLink(job, linked_from) : nothing());
  const columns = [
    ["Rule", rule, "free"],
    ["Linked from", source, "free"],
  ];
  return h(
    "div.stack",
    h("div.subject", h("h2", "Not followed"), h("p", crawledLink(page.url))),
    card(
      null,
      null,
      table(columns, page.not_followed, (_, index) => index),
    ),
  );
}

function text(whole) {
  const note =
    whole.length > TEXT_SHOWN && `The first ${count(TEXT_SHOWN)} characters. A download has all.`;
  return card("Text", h("span.muted", note), h("p.padded.page-text", whole.slice(0, TEXT_SHOWN)));
}

function details(page) {
  return facts([
    ["Status", statusBadge(page.status)],
    [page.status === "REDIRECTION" ? "Redirect" : "Reason", page.error],
    ["Note", page.note],
    ["Next visit", page.next_due_at ? moment(page.next_due_at) : "None"],
    ["Content type", page.content_type],
    ["Truncated", page.truncated && "Yes"],
    ["Language", page.language],
    ["Author", page.author],
    ["Published", page.date],
    ["Description", page.description],
    ["Canonical", page.canonical && crawledLink(page.canonical)],
    ["Duplicate of", page.duplicate_of && crawledLink(page.duplicate_of)],
    ...Object.entries(page.metadata ?? {}).map(([key, values]) => [
      h("span.mono", key),
      values.join(", "),
    ]),
  ]);
}
