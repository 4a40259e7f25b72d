// The URLs that a job has tried, and those that wait.

import { get } from "../../api.js";
import { h, patch } from "../../dom.js";
import { count } from "../../format.js";
import { select } from "../../parts/forms.js";
import { card, pager, table } from "../../parts/layout.js";
import { live } from "../../parts/live.js";
import { empty } from "../../parts/notices.js";
import { nothing, statusBadge, when } from "../../parts/values.js";
import { go, href } from "../../places.js";
import { SELDOM_MS } from "../../polling.js";
import { story, storyLink } from "./story.js";

const PAGE_SIZE = 25;
const STATUSES = [
  ["FETCHED", "Fetched", "fetched"],
  ["DISCOVERED", "Waiting", "waiting"],
  ["REDIRECTION", "Redirected", "redirected"],
  ["FAILED", "Failed", "failed"],
];

export function pagesTab(context) {
  const { job, at, query, signal } = context;
  if (query.url) return story(context);
  const { status, host, reason, contains, cursor } = query;
  const toolbar = filters(job, query);
  document.addEventListener("job-updated", toolbar.recount, { signal }); // In step with the header.
  const columns = [
    [
      "Page",
      (row) => [storyLink(job, row.url, row.title, query), row.title && h("span.sub", row.url)],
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
      { status, host, reason, contains, cursor, limit: PAGE_SIZE },
      signal,
    );
    if (items.length || cursor) return [table(columns, items, (row) => row.url), pager(next)];
    if (!(status || host || reason || contains))
      return empty("No pages yet", "A URL shows here once it has been tried.");
    const clear = h("a.button", { href: href(["jobs", job.id, "pages"]) }, "Clear the filters");
    const hint = status !== "DISCOVERED" && "URLs that were not yet tried are under Waiting.";
    return empty("No page matches", hint, clear);
  };
  return [
    toolbar.element,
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
  // The counts are the whole job's, so they would mislead beside another filter.
  const isWhole = !(query.host || query.reason || query.contains);
  const options = () => [
    ["", "All that were tried"],
    ...STATUSES.map(([code, name, counted]) => [
      code,
      isWhole ? `${name} (${count(job.counts[counted])})` : name,
    ]),
  ];
  const status = select({ id: "status", "aria-label": "Status" }, options(), query.status);
  const recount = () => options().forEach(([, label], at) => patch(status.options[at], label));
  const chosen = () => ({ ...query, contains: text.value.trim(), status: status.value });
  const onsubmit = (event) => {
    event.preventDefault();
    go(path, { ...chosen(), cursor: null });
  };
  status.onchange = onsubmit;
  const lookUp = () => {
    if (!text.value.trim()) return text.focus();
    history.replaceState(null, "", href(path, { ...chosen(), cursor: null })); // For Back.
    go(path, { ...query, url: text.value.trim() });
  };
  const chip = (name) =>
    query[name] &&
    h(
      "a.button.chip",
      {
        href: href(path, { ...query, [name]: null, cursor: null }),
        "aria-label": `Remove the filter ${query[name]}`,
      },
      query[name],
      " ×",
    );
  const element = h(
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
    chip("host"),
    chip("reason"),
  );
  return { element, recount };
}
