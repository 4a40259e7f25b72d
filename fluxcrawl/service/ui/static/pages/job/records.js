// What a job's extractors found.

import { get } from "../../api.js";
import { h } from "../../dom.js";
import { card, choices, pager, table } from "../../parts/layout.js";
import { live } from "../../parts/live.js";
import { empty } from "../../parts/notices.js";
import { recordCell } from "../../parts/values.js";
import { href } from "../../places.js";
import { SELDOM_MS } from "../../polling.js";
import { changeRules } from "./changes.js";
import { storyLink } from "./story.js";

const PAGE_SIZE = 25;

export function recordsTab({ job, at, query, signal }) {
  if (!job.extractors.length) {
    const hint = "Records are rows of fields taken from pages, also from those that are stored.";
    const action = h("button", { onclick: () => changeRules(job) }, "Add an extractor");
    return card(null, null, empty("This job has no extractors", hint, action));
  }
  const { name = job.extractors[0], cursor } = query;
  const draw = async () => {
    const { items, next } = await get(
      `${at}/records/${encodeURIComponent(name)}`,
      { cursor, limit: PAGE_SIZE },
      signal,
    );
    const hint = next
      ? "These pages had none, but the next may."
      : "The extractor has matched nothing on these pages.";
    return [
      items.length
        ? table(columnsOf(job, items), items, (_, index) => index)
        : empty("No records", hint),
      pager(next),
    ];
  };
  const links = job.extractors.map((other) => [
    other,
    href(["jobs", job.id, "records"], { name: other }),
    other === name,
  ]);
  return [
    choices("pills", "Extractor", links),
    card(
      null,
      null,
      live(signal, draw, () => (job.ended_at ? Infinity : SELDOM_MS)),
    ),
  ];
}

function columnsOf(job, records) {
  const names = [...new Set(records.flatMap(Object.keys))];
  // The page's URL is `url`, with `page_` in front as often as it takes to differ from a field.
  const [source] = names
    .filter((name) => /^(page_)*url$/.test(name))
    .sort((a, b) => b.length - a.length);
  return [
    ...names
      .filter((key) => key !== source)
      .map((name) => [name, (row) => recordCell(row[name]), "free"]),
    ["Page", (row) => storyLink(job, row[source]), "free source"],
  ];
}
