// A job's hosts, with their delays and blocks.

import { get } from "../../api.js";
import { h } from "../../dom.js";
import { duration } from "../../format.js";
import { card, pager, table } from "../../parts/layout.js";
import { live } from "../../parts/live.js";
import { empty } from "../../parts/notices.js";
import { badge, figure, nothing, when } from "../../parts/values.js";
import { href } from "../../places.js";

export function hostsTab({ job, at, query: { cursor }, signal, pause }) {
  const draw = async () => {
    const { items, next } = await get(`${at}/hosts`, { cursor }, signal);
    return [hostTable(job, items), pager(next)];
  };
  return card(null, null, live(signal, draw, pause));
}

export function hostTable(job, hosts) {
  if (!hosts.length) return empty("No hosts yet", "A host shows here with its first URL.");
  const columns = [
    [
      "Host",
      (row) =>
        h("a.name", { href: href(["jobs", job.id, "pages"], { contains: row.host }) }, row.host),
      "main",
    ],
    ["Done", (row) => figure(row.done), "number"],
    ["Waiting", (row) => figure(row.waiting), "number"],
    ["Delay", (row) => duration(row.delay_s), "number"],
    [
      "Block",
      (row) => (row.blocked_until ? badge(["Ends ", when(row.blocked_until)], "warn") : nothing()),
      "number",
    ],
  ];
  return table(columns, hosts, (row) => row.host);
}
