// The list of jobs.

import { get } from "../api.js";
import { h } from "../dom.js";
import { capital } from "../format.js";
import { card, choices, heading, pager, table } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { empty } from "../parts/notices.js";
import { figure, stateBadge, when } from "../parts/values.js";
import { href } from "../places.js";
import { OFTEN_MS, SELDOM_MS } from "../polling.js";

const PAGE_SIZE = 25;
const STATES = ["running", "paused", "finished", "stopped", "failed"];
const COLUMNS = [
  ["Job", (it) => h("a.name", { href: href(["jobs", it.id]) }, it.name), "main"],
  ["State", (it) => stateBadge(it.state)],
  ["Fetched", (it) => figure(it.counts.fetched), "number"],
  ["Failed", (it) => figure(it.counts.failed), "number"],
  ["Waiting", (it) => figure(it.counts.waiting), "number"],
  ["Started", (it) => when(it.created_at), "number muted"],
];

export function jobsPage({ query: { state, cursor }, signal }) {
  const create = (text) => h("a.button.primary", { href: href(["jobs", "new"]) }, text);
  let isBusy = false;
  const draw = async () => {
    const { items, next } = await get("/jobs", { state, cursor, limit: PAGE_SIZE }, signal);
    isBusy = items.some((it) => it.state === "running");
    if (items.length || cursor) return [table(COLUMNS, items, (it) => it.id), pager(next)];
    if (state) return empty(`No ${state} jobs`, "Jobs show here while they are in this state.");
    return empty(
      "No jobs yet",
      "Give a URL, and watch its site being crawled.",
      create("Start your first crawl"),
    );
  };
  const filters = [undefined, ...STATES].map((it) => [
    capital(it ?? "all"),
    href(["jobs"], { state: it }),
    it === state,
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
