// How a job is getting on: charts, the topology, errors and hosts.

import { get } from "../../api.js";
import { h } from "../../dom.js";
import { count } from "../../format.js";
import { card } from "../../parts/layout.js";
import { live } from "../../parts/live.js";
import { empty } from "../../parts/notices.js";
import { topologyCard } from "../../parts/topology.js";
import { meter } from "../../parts/values.js";
import { href } from "../../places.js";
import { hostTable } from "./hosts.js";
import { progressCharts } from "./progress.js";

const HOSTS_SHOWN = 5;
const REASONS_SHOWN = 20;

export function overviewTab({ job, at, signal, pause }) {
  const part = (path, query, draw) =>
    live(signal, async () => draw(await get(at + path, query, signal)), pause);
  const allHosts = h("a", { href: href(["jobs", job.id, "hosts"]) }, "All hosts");
  return h(
    "div.columns.even",
    h(
      "div.stack",
      card(
        null,
        null,
        part("/progress", {}, ({ samples }) => progressCharts(job, samples)),
      ),
      card(
        "Hosts",
        allHosts,
        part("/hosts", { limit: HOSTS_SHOWN }, ({ items }) => hostTable(job, items)),
      ),
      card(
        "Errors by reason",
        null,
        part("/errors", { limit: REASONS_SHOWN }, (page) => reasons(job, page)),
      ),
    ),
    topologyCard(signal, pause),
  );
}

function reasons(job, { items, next }) {
  if (!items.length)
    return empty("No errors", job.ended_at ? "No URL failed." : "No URL has failed so far.");
  const line = ({ reason, count: urls }) =>
    h(
      "li",
      { "data-key": reason },
      h("a", { href: href(["jobs", job.id, "pages"], { reason }) }, reason),
      meter(urls / items[0].count),
      h("span.number", count(urls)),
    );
  return [
    h("ul.reasons.bad", items.map(line)),
    next && h("p.padded.muted", `These are the ${REASONS_SHOWN} most common.`),
  ];
}
