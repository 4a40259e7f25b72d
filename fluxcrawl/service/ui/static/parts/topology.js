// The card that shows the topology, live.

import { get } from "../api.js";
import { h } from "../dom.js";
import { topologyView } from "./graph.js";
import { card } from "./layout.js";
import { live } from "./live.js";

export function topologyCard(signal, pause) {
  const draw = async () => topologyView(await get("/topology", {}, signal));
  const scale = h("span.muted", "All jobs · tuples a second · % busy");
  return card("Topology", scale, live(signal, draw, pause));
}
