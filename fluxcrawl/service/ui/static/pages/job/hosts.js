// A job's hosts, with their delays and blocks.

import { get } from "../../api.js";
import { h } from "../../dom.js";
import { duration } from "../../format.js";
import { card, pager, table } from "../../parts/layout.js";
import { live } from "../../parts/live.js";
import { empty } from "../../parts/notices.js";
import { badge, figure, nothing, when } from "../../parts/values.js";
import { href } from "../../places.js";
import { blockButton, unblockButton } from "../blocks.js";

export function hostsTab({ job, at, query: { cursor }, me, signal, pause }) {
  const draw = async () => {
    const { items, next } = await get(`${at}/hosts`, { cursor }, signal);
    return [hostTable(job, items, me.operator), pager(next)];
  };
  return card(null, null, live(signal, draw, pause));
}

export function hostTable(job, hosts, mayBlock = false) {
  if (!hosts.length) return empty("No hosts yet", "A host shows here with its first URL.");
  const columns = [
    [
      "Host",
      ({ host }) => h("a.name", { href: href(["jobs", job.id, "pages"], { host }) }, host),
      "main",
    ],
    ["Fetched", (row) => figure(row.counts.fetched), "number"],
    ["Failed", (row) => figure(row.counts.failed), "number"],
    ["Waiting", (row) => figure(row.counts.waiting), "number"],
    ["Delay", (row) => duration(row.delay_s), "number"],
    ["Block", block, "number"],
  ];
  const toggle = (row) => (row.blocked_by_operator ? unblockButton : blockButton)(row.host);
  if (mayBlock) columns.push(["Block or unblock", toggle, "action"]);
  return table(columns, hosts, (row) => row.host);
}

function block({ blocked_until, blocked_by_operator }) {
  if (blocked_by_operator) return badge("By the operator", "bad");
  return blocked_until ? badge(["Ends ", when(blocked_until)], "warn") : nothing();
}
