// The processes that make up the service.

import { get } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, rate } from "../format.js";
import { card, heading, pager, table } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { callout, empty } from "../parts/notices.js";
import { topologyCard } from "../parts/topology.js";
import { badge, nothing, when } from "../parts/values.js";
import { OFTEN_MS } from "../polling.js";

const load = (show) => (node) => (node.alive ? show(node.load) : nothing());
const COLUMNS = [
  ["Node", (it) => [h("span.name", it.host ?? it.id), it.host && h("span.sub", it.id)], "main"],
  ["State", (it) => (it.alive ? badge("Alive", "good") : badge("Silent", "bad"))],
  ["Roles", (it) => [...it.roles, ...(it.leader ? ["leader"] : [])].join(", "), "detail"],
  ["Processes", load((it) => count(it.processes)), "number"],
  ["Cores in use", load((it) => it.cpu.toFixed(2)), "number"],
  ["Memory", load((it) => bytes(it.memory_bytes)), "number"],
  ["Pages/s", load((it) => rate(it.pages_per_s)), "number"],
  ["In flight", load((it) => count(it.in_flight)), "number"],
  ["Heartbeat", (it) => when(it.heartbeat_at), "number muted"],
  ["Started", (it) => when(it.started_at), "number muted"],
];

export function nodesPage({ query: { cursor }, signal }) {
  const draw = async () => {
    const { items, next } = await get("/nodes", { cursor }, signal);
    if (!items.length) return empty("No nodes yet", "A node shows here with its first heartbeat.");
    const isStalled =
      !next && !cursor && !items.some((it) => it.alive && it.roles.includes("worker"));
    return [
      isStalled && h("div.padded", callout("warn", "No worker is alive, so jobs wait.")),
      table(COLUMNS, items, (it) => it.id),
      pager(next),
    ];
  };
  const content = [
    heading("Nodes", "The coordinators and workers of this service."),
    card(
      null,
      null,
      live(signal, draw, () => OFTEN_MS),
    ),
    topologyCard(signal, () => OFTEN_MS),
  ];
  return { title: "Nodes", content };
}
