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
  [
    "Node",
    (node) => [h("span.name", node.host ?? node.id), node.host && h("span.sub", node.id)],
    "main",
  ],
  ["State", (node) => (node.alive ? badge("Alive", "good") : badge("Silent", "bad"))],
  ["Roles", (node) => [...node.roles, ...(node.leader ? ["leader"] : [])].join(", "), "detail"],
  ["Processes", load((usage) => count(usage.processes)), "number"],
  ["Cores in use", load((usage) => usage.cpu.toFixed(2)), "number"],
  ["Memory", load((usage) => bytes(usage.memory_bytes)), "number"],
  ["Pages/s", load((usage) => rate(usage.pages_per_s)), "number"],
  ["In flight", load((usage) => count(usage.in_flight)), "number"],
  ["Heartbeat", (node) => when(node.heartbeat_at), "number muted"],
  ["Started", (node) => when(node.started_at), "number muted"],
];

export function nodesPage({ query: { cursor }, signal }) {
  const draw = async () => {
    const { items, next } = await get("/nodes", { cursor }, signal);
    if (!items.length) return empty("No nodes yet", "A node shows here with its first heartbeat.");
    const isStalled =
      !next && !cursor && !items.some((node) => node.alive && node.roles.includes("worker"));
    return [
      isStalled && h("div.padded", callout("warn", "No worker is alive, so jobs wait.")),
      table(COLUMNS, items, (node) => node.id),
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
