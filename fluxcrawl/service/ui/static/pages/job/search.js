// Full-text search in a job's pages.

import { get } from "../../api.js";
import { h } from "../../dom.js";
import { plural } from "../../format.js";
import { card, pager } from "../../parts/layout.js";
import { live } from "../../parts/live.js";
import { callout, empty, prose } from "../../parts/notices.js";
import { crawledLink } from "../../parts/values.js";
import { go, href } from "../../places.js";
import { OFTEN_MS } from "../../polling.js";
import { storyLink } from "./story.js";

const WAITING = "Searching… New pages are indexed first.";
const INDEXING = "Pages are still being indexed. More matches will show here by themselves.";
const SYNTAX =
  'A page must have all the words. Also: `"a phrase"`, `one OR other`, `-unwanted`, `title:word`.';

export function searchTab({ job, at, query: { q, cursor, unfold }, signal }) {
  const words = h("input", {
    id: "words",
    type: "search",
    value: q,
    placeholder: "Words to find",
    "aria-label": "Words to find",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    go(["jobs", job.id, "search"], { q: words.value.trim() });
  };
  const foldLink = (text, query) =>
    h("a.fold", { href: href(["jobs", job.id, "search"], query) }, text);
  const hit = ({ url, title, snippet, highlights, similar_count }) =>
    h(
      "li",
      { "data-key": url },
      storyLink(job, url, title),
      h("span.sub", crawledLink(url)),
      h("p", highlighted(snippet, highlights)),
      similar_count > 0 &&
        foldLink(`Show ${plural(similar_count, "similar page")}`, { q, unfold: true }),
    );
  let isBehind = false;
  const pause = () => (isBehind ? OFTEN_MS : Infinity);
  const draw = async () => {
    const { items, next, total, indexing } = await get(`${at}/search`, { q, cursor, unfold }, signal);
    isBehind = indexing;
    const note = indexing && h("div.padded", { role: "status" }, callout("warn", INDEXING));
    if (!total && indexing) return note;
    if (!total) return h("div", { role: "status" }, empty("No page matches", prose(SYNTAX)));
    return [
      note,
      h(
        "header",
        h("h2", { role: "status" }, plural(total, "result")),
        unfold && foldLink("Hide similar pages", { q }),
      ),
      h("ol.hits", items.map(hit)),
      pager(next),
    ];
  };
  return [
    h(
      "form.row.toolbar",
      { role: "search", onsubmit },
      words,
      h("button.primary", { id: "find" }, "Search"),
    ),
    card(
      null,
      null,
      q ? live(signal, draw, pause, WAITING) : empty("Search this job's pages", prose(SYNTAX)),
    ),
  ];
}

/** The ranges count code points, where a string's own indexes count UTF-16 units. */
function highlighted(snippet, ranges) {
  const points = [...snippet];
  let done = 0;
  const take = (end) => points.slice(done, (done = Math.max(done, end))).join("");
  return [ranges.map(([start, end]) => [take(start), h("mark", take(end))]), take(points.length)];
}
