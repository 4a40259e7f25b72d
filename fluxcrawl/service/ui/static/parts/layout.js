// Headings, cards, tabs and tables.

import { h } from "../dom.js";
import { here, href } from "../places.js";

export function heading(title, hint, ...actions) {
  return h(
    "div.heading",
    h("div", h("h1", title), hint && h("p.muted", hint)),
    h("div.row", actions),
  );
}

export function card(title, aside, ...content) {
  return h("section.card", title && h("header", h("h2", title), aside), content);
}

/** Links, of which one is current. Each is `[text, href, isCurrent]`. */
export function choices(style, label, links) {
  const link = ([text, href, isCurrent], index) =>
    h("a", { id: `${style}-${index}`, href, "aria-current": isCurrent && "page" }, text);
  return h("nav", { class: style, "aria-label": label }, links.map(link));
}

/** Pairs of a name and a value. Those without a value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    given.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

/** A column is `[title, row => content, class]`. On a narrow screen each row becomes a block. */
export function table(columns, rows, keyOf) {
  const head = ([title, , style]) => h("th", { scope: "col", class: style }, h("span", title));
  const line = (row, index) =>
    h(
      "tr",
      { "data-key": keyOf(row, index) },
      columns.map(([title, cell, style]) =>
        h("td", { class: style, "data-label": title }, cell(row)),
      ),
    );
  return h(
    "div.scroller",
    { "data-key": "table" },
    h("table", h("thead", h("tr", columns.map(head))), h("tbody", rows.map(line))),
  );
}

// The API's cursors only lead on, so the way back is remembered for as long as the page lives.
const pageBefore = new Map();

/** Links to the pages around this one, given its `next`. */
export function pager(next) {
  const { path, query } = here();
  if (!next && !query.cursor) return null;
  const at = (cursor) => href(path, { ...query, cursor });
  const link = (id, text, target) =>
    h("a.button", { id, href: target, role: "link", "aria-disabled": !target && "true" }, text);
  if (next) pageBefore.set(at(next), at(query.cursor));
  const before = query.cursor && pageBefore.get(at(query.cursor));
  return h(
    "nav.pager",
    { "aria-label": "More of this list" },
    query.cursor && !before
      ? link("back", "First", at(null))
      : link("back", "Previous", before || null),
    link("next", "Next", next && at(next)),
  );
}
