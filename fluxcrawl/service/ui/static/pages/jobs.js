// The list of jobs.

import { get } from "../api.js";
import { h } from "../dom.js";
import { capital } from "../format.js";
import { card, choices, heading, pager, table } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { empty } from "../parts/notices.js";
import { figure, ownerOf, stateBadge, when } from "../parts/values.js";
import { href } from "../places.js";
import { OFTEN_MS, SELDOM_MS } from "../polling.js";

const PAGE_SIZE = 25;
const STATES = ["running", "paused", "finished", "stopped", "failed"];
const COLUMNS = [
  ["Job", (job) => h("a.name", { href: href(["jobs", job.id]) }, job.name), "main"],
  ["State", (job) => stateBadge(job.state)],
  ["Fetched", (job) => figure(job.counts.fetched), "number"],
  ["Failed", (job) => figure(job.counts.failed), "number"],
  ["Waiting", (job) => figure(job.counts.waiting), "number"],
  ["Started", (job) => when(job.created_at), "number muted"],
];

export function jobsPage({ query: { state, cursor }, me, signal }) {
  const columns = me.operator ? COLUMNS.toSpliced(1, 0, ["Owner", ownerOf, "detail"]) : COLUMNS;
  const create = (text) => h("a.button.primary", { href: href(["jobs", "new"]) }, text);
  let isBusy = false;
  const draw = async () => {
    const { items, next } = await get("/jobs", { state, cursor, limit: PAGE_SIZE }, signal);
    isBusy = items.some((job) => job.state === "running");
    if (items.length || cursor) return [table(columns, items, (job) => job.id), pager(next)];
    if (state) return empty(`No ${state} jobs`, "Jobs show here while they are in this state.");
    return empty(
      "No jobs yet",
      "Give a URL, and watch its site being crawled.",
      create("Start your first crawl"),
    );
  };
  const filters = [undefined, ...STATES].map((choice) => [
    capital(choice ?? "all"),
    href(["jobs"], { state: choice }),
    choice === state,
  ]);
  const content = [
    heading("Jobs", null, create("New crawl")),
    choices("pills", "State", filters),
    card(
      null,
      null,
      live(signal, draw, () => (isBusy ? OFTEN_MS : SELDOM_MS)),
    ),
  ];
  return { title: "Jobs", content };
}
