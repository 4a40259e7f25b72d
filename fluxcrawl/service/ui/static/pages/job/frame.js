// A job's page: its state, actions and counts, over one of its tabs.

import { get } from "../../api.js";
import { now } from "../../clock.js";
import { h, patch } from "../../dom.js";
import { count, duration, moment, plural } from "../../format.js";
import { choices } from "../../parts/layout.js";
import { announce, callout, notFound, prose } from "../../parts/notices.js";
import { ownerOf, stateBadge, when } from "../../parts/values.js";
import { go, href } from "../../places.js";
import { OFTEN_MS, poll, refresh, SELDOM_MS } from "../../polling.js";
import { actions } from "./actions.js";
import { changeLimits } from "./changes.js";
import { downloadsTab } from "./downloads.js";
import { hostsTab } from "./hosts.js";
import { overviewTab } from "./overview.js";
import { pagesTab } from "./pages.js";
import { recordsTab } from "./records.js";
import { searchTab } from "./search.js";
import { settingsTab } from "./settings.js";
import { skippedSeeds } from "./skipped-seeds.js";
import { warningsOf } from "./warnings.js";

/** A tab is a function of `{job, at, query, me, signal, pause}`. `job` is kept up to date. */
const TABS = [
  [undefined, "Overview", overviewTab],
  ["pages", "Pages", pagesTab],
  ["records", "Records", recordsTab],
  ["hosts", "Hosts", hostsTab],
  ["search", "Search", searchTab],
  ["downloads", "Downloads", downloadsTab],
  ["settings", "Settings", settingsTab],
];
const LIMITS = {
  pages: (value) => plural(value, "page"),
  pages_per_host: (value) => `${plural(value, "page")} per host`,
  seconds: duration,
};

export async function jobPage({ path: [, id, tabName], query, me, signal }) {
  const tab = TABS.find(([name]) => name === tabName);
  if (!tab) return { title: "Not found", content: notFound() };
  const at = `/jobs/${encodeURIComponent(id)}`;
  const job = await get(at, {}, signal);
  const pause = () =>
    (job.ended_at || job.state === "paused") && !job.changing ? SELDOM_MS : OFTEN_MS;
  const head = h("div.stack", summary(job, me));
  const follow = async () => {
    const before = { ...job };
    patch(head, summary(Object.assign(job, await get(at, {}, signal)), me));
    document.dispatchEvent(new Event("job-updated"));
    if (tabName === "records" && `${job.extractors}` !== `${before.extractors}`)
      go(["jobs", id, tabName]);
    if (job.state !== before.state) announce(`The job is now ${job.state}.`);
    if (["state", "ended_at", "changing"].some((name) => job[name] !== before[name])) refresh();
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
    tab[2]({ job, at, query, me, signal, pause }),
  ];
  return { title: tabName ? `${tab[1]} · ${job.name}` : job.name, content };
}

function summary(job, me) {
  const limit = job.limit_reached;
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
        h(
          "p.muted",
          "Started ",
          when(job.created_at),
          me.operator && [" by ", h("bdi", ownerOf(job))],
          " · ",
          h("span.mono", job.id),
        ),
      ),
      h("div.row", actions(job)),
    ),
    job.paused_because &&
      callout("warn", prose(job.paused_because), " The job then goes on by itself."),
    job.error && callout("bad", h("strong", "This job failed. "), prose(job.error)),
    job.changing && callout("calm", "The change is being applied to what the job has found."),
    limit &&
      callout(
        "warn",
        `It reached its limit of ${LIMITS[limit.name](limit.value)}. `,
        h("button.link", { onclick: () => changeLimits(job, limit.name) }, "Raise the limit"),
      ),
    job.next_due_at && callout("warn", leftForLater(job.next_due_at)),
    warningsOf(job),
    skippedSeeds(job),
    h(
      "dl.card.figures",
      figures.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
    ),
  ];
}

function leftForLater(dueAt) {
  if (new Date(dueAt) <= now()) return "The URLs that it left for later are due. Start it again.";
  return `When it ended, it had URLs left that were not due before ${moment(dueAt)}. Start goes on with those that may be fetched.`;
}
