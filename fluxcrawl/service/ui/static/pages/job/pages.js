// The URLs that a job has tried.

import { get } from "../../api.js";
import { h } from "../../dom.js";
import { select } from "../../parts/forms.js";
import { card, pager, table } from "../../parts/layout.js";
import { live } from "../../parts/live.js";
import { empty } from "../../parts/notices.js";
import { nothing, statusBadge, statusName, when } from "../../parts/values.js";
import { go, href } from "../../places.js";
import { SELDOM_MS } from "../../polling.js";
import { story, storyLink } from "./story.js";

const PAGE_SIZE = 25;
const STATUSES = ["FETCHED", "REDIRECTION", "FETCH_ERROR", "ERROR"];

export function pagesTab(context) {
  const { job, at, query, signal } = context;
  if (query.url) return story(context);
  const { status, reason, contains, cursor } = query;
  const columns = [
    [
      "Page",
      (row) => [storyLink(job, row.url, row.title), row.title && h("span.sub", row.url)],
      "main",
    ],
    ["Status", (row) => statusBadge(row.status)],
    ["HTTP", (row) => row.http_status ?? nothing(), "number"],
    ["Detail", (row) => row.error ?? row.note ?? row.content_type ?? nothing(), "detail muted"],
    ["Visited", (row) => (row.visited_at ? when(row.visited_at) : nothing()), "number muted"],
  ];
  const draw = async () => {
    const { items, next } = await get(
      `${at}/pages`,
      { status, reason, contains, cursor, limit: PAGE_SIZE },
      signal,
    );
    if (items.length || cursor) return [table(columns, items, (row) => row.url), pager(next)];
    if (!(status || reason || contains))
      return empty("No pages yet", "A URL shows here once it has been tried.");
    const clear = h("a.button", { href: href(["jobs", job.id, "pages"]) }, "Clear the filters");
    return empty(
      "No page matches",
      "URLs that still wait are not listed. Look one up to see it.",
      clear,
    );
  };
  return [
    filters(job, query),
    card(
      null,
      null,
      live(signal, draw, () => (job.ended_at ? Infinity : SELDOM_MS)),
    ),
  ];
}

function filters(job, query) {
  const path = ["jobs", job.id, "pages"];
  const text = h("input", {
    id: "contains",
    type: "search",
    value: query.contains,
    placeholder: "Part of a URL",
    "aria-label": "Part of a URL",
  });
  const options = [["", "Any status"], ...STATUSES.map((code) => [code, statusName(code)])];
  const status = select({ id: "status", "aria-label": "Status" }, options, query.status);
  const onsubmit = (event) => {
    event.preventDefault();
    go(path, { contains: text.value.trim(), status: status.value, reason: query.reason });
  };
  const lookUp = () => (text.value.trim() ? go(path, { url: text.value.trim() }) : text.focus());
  const withoutReason = href(path, { ...query, reason: null, cursor: null });
  return h(
    "form.row.toolbar",
    { role: "search", onsubmit },
    text,
    status,
    h("button", { id: "filter" }, "Filter"),
    h(
      "button",
      { type: "button", onclick: lookUp, title: "Show what became of exactly this URL" },
      "Look up URL",
    ),
    query.reason &&
      h(
        "a.button.chip",
        { href: withoutReason, "aria-label": `Remove the filter ${query.reason}` },
        query.reason,
        " ×",
      ),
  );
}
