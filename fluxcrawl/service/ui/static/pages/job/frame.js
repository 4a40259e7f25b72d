// A job's page: its state, actions and counts, over one of its tabs.

import { get } from "../../api.js";
import { now } from "../../clock.js";
import { h, patch } from "../../dom.js";
import { count, duration, moment, plural } from "../../format.js";
import { choices } from "../../parts/layout.js";
import { announce, callout, notFound, prose } from "../../parts/notices.js";
import { stateBadge, when } from "../../parts/values.js";
import { go, href } from "../../places.js";
import { OFTEN_MS, poll, refresh, SELDOM_MS } from "../../polling.js";
import { actions, limitReached } from "./actions.js";
import { downloadsTab } from "./downloads.js";
import { hostsTab } from "./hosts.js";
import { overviewTab } from "./overview.js";
import { pagesTab } from "./pages.js";
import { recordsTab } from "./records.js";
import { searchTab } from "./search.js";
import { settingsTab } from "./settings.js";

/** A tab is a function of `{job, at, query, signal, pause}`. `job` is kept up to date. */
const TABS = [
  [undefined, "Overview", overviewTab],
  ["pages", "Pages", pagesTab],
  ["records", "Records", recordsTab],
  ["hosts", "Hosts", hostsTab],
  ["search", "Search", searchTab],
  ["downloads", "Downloads", downloadsTab],
  ["settings", "Settings", settingsTab],
];
let created = {};

/** Only the answer that creates a job has its warnings. */
export function warnOnArrival(job) {
  created = job;
}

export async function jobPage({ path: [, id, tabName], query, signal }) {
  const tab = TABS.find(([name]) => name === tabName);
  if (!tab) return { title: "Not found", content: notFound() };
  const at = `/jobs/${encodeURIComponent(id)}`;
  const job = await get(at, {}, signal);
  const pause = () => (job.ended_at || job.state === "paused" ? SELDOM_MS : OFTEN_MS);
  const head = h("div.stack", summary(job));
  const follow = async () => {
    const before = { ...job };
    patch(head, summary(Object.assign(job, await get(at, {}, signal))));
    if (job.state !== before.state) announce(`The job is now ${job.state}.`);
    if (job.state !== before.state || job.ended_at !== before.ended_at) refresh();
  };
  poll(signal, follow, pause, (problem) => problem.status === 404 && go(["jobs", id]));

  const links = TABS.map(([name, label]) => [
    label,
    href(["jobs", id, name].filter(Boolean)),
    name === tabName,
  ]);
  const content = [
    head,
    choices("tabs", "This job", links),
    tab[2]({ job, at, query, signal, pause }),
  ];
  return { title: tabName ? `${tab[1]} · ${job.name}` : job.name, content };
}

function summary(job) {
  const { fetched, redirected, failed, waiting } = job.counts;
  const seconds =
    ((job.ended_at ? new Date(job.ended_at) : now()) - new Date(job.created_at)) / 1000;
  const figures = [
    ["Fetched", count(fetched)],
    ["Waiting", count(waiting)],
    ["Redirected", count(redirected)],
    ["Failed", count(failed)],
    [job.ended_at ? "Took" : "Elapsed", duration(Math.round(seconds))],
  ];
  return [
    h(
      "div.heading",
      h(
        "div",
        h("div.title", h("h1", job.name), stateBadge(job.state)),
        h("p.muted", "Started ", when(job.created_at), " · ", h("span.mono", job.id)),
      ),
      h("div.row", actions(job)),
    ),
    job.paused_because &&
      callout("warn", prose(job.paused_because), " The job then goes on by itself."),
    job.error && callout("bad", h("strong", "This job failed. "), prose(job.error)),
    waiting > 0 &&
      limitReached(job) &&
      h("p.muted", `It reached its limit of ${plural(limitReached(job), "page")}.`),
    job.next_due_at &&
      callout(
        "warn",
        `It ended with URLs left that are not due before ${moment(job.next_due_at)}. Start it again then.`,
      ),
    job.id === created.id &&
      created.warnings.length > 0 &&
      callout(
        "warn",
        created.warnings.map((warning) => h("p", prose(warning))),
      ),
    h(
      "dl.card.figures",
      figures.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
    ),
  ];
}
