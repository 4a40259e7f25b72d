// Draws the topology: a box for each component, and each stream with its rate.

import { h, svg } from "../dom.js";
import { count, percent, rate } from "../format.js";
import { BOX, LABEL, layOut } from "./graph-layout.js";
import { ARROW, loop, wire } from "./graph-wires.js";
import { table } from "./layout.js";
import { callout, empty, prose } from "./notices.js";

const MARGIN = 4;
const NAME_LENGTH = 13;
let last = {};

export function topologyView({ components, edges, bottleneck }) {
  if (!components.length) return empty("No topology", "No worker has reported yet.");
  const { component, reason = "Nothing holds the topology back just now." } = bottleneck ?? {};
  const title = component ? `Bottleneck: ${component}` : bottleneck ? "Idle" : "No bottleneck";
  const summary = callout(component ? "warn" : "calm", h("strong", title), h("p", prose(reason)));
  const columns = [
    [
      "Edge",
      (edge) => [`${edge.from} → ${edge.to}`, h("span.sub", `${edge.stream}, ${edge.grouping}`)],
      "main",
    ],
    ["Tuples/s", (edge) => rate(edge.per_s), "number"],
  ];
  return [
    h("div.padded.finding", summary),
    h("div.scroller.drawing", graph(components, edges, component)),
    h(
      "details.more",
      h("summary", "Edges as a table"),
      table(columns, edges, (_, index) => index),
    ),
  ];
}

function graph(components, edges, bottleneck) {
  const layout = layoutOf(components, edges);
  const { boxes, routes, width, height } = layout;
  const fastest = Math.max(1, ...edges.map((edge) => edge.per_s));
  const loops = [...boxes].map(([id, box]) => [
    box,
    edges.filter((edge) => edge.from === id && edge.to === id),
  ]);
  const label = `The topology: ${components.length} components and ${edges.length} edges.`;
  const viewBox = [-MARGIN, -MARGIN, width + 2 * MARGIN, height + 2 * MARGIN].join(" ");
  return svg(
    "svg.graph",
    { viewBox, role: "img", "aria-label": label, "--width": `${width + 2 * MARGIN}px` },
    routes.map((route) => drawEdge([edges[route.edge.index]], wire(route, layout), fastest)),
    loops.map(([box, own]) => own.length > 0 && drawEdge(own, loop(box), fastest)),
    components.map((box) => drawBox(box, boxes.get(box.id), box.id === bottleneck)),
  );
}

/** Rates change with every poll, and the shape hardly ever. */
function layoutOf(components, edges) {
  const ids = ["spout", "bolt"].flatMap((kind) =>
    components.filter((box) => box.kind === kind).map((box) => box.id),
  );
  const bare = edges.map(({ from, to, stream }, index) => ({
    from,
    to,
    index,
    isMain: stream === "default",
  }));
  const shape = JSON.stringify([ids, bare]);
  if (last.shape !== shape) last = { shape, layout: layOut(ids, bare) };
  return last.layout;
}

/** `edges` is one edge, or all the loops of a component. */
function drawEdge(edges, { path, tip, label: [x, y] }, fastest) {
  const [{ from, to }] = edges;
  const perS = edges.reduce((sum, edge) => sum + edge.per_s, 0);
  const text = `${rate(perS)}/s`;
  const width = Math.min(LABEL.width + 6, text.length * 6.5 + 8);
  return svg(
    "g.edge",
    { class: perS > 0 && "flowing", "--weight": (1 + Math.sqrt(perS / fastest)).toFixed(1) },
    svg(
      "title",
      edges.map((edge) => `${from} → ${to}: ${edge.stream} stream, ${edge.grouping}`).join("\n"),
    ),
    svg("path.wire", { d: path }),
    svg("path.tip", {
      d: `M0,0l-${ARROW},-3.5v7z`,
      transform: `translate(${tip[0]} ${tip[1]}) rotate(${tip[2]})`,
    }),
    svg("rect", { x: x - width / 2, y: y - LABEL.height / 2, width, height: LABEL.height, rx: 4 }),
    svg("text", { x, y }, text),
  );
}

function drawBox({ id, kind, class: className, busy, queued }, { x, y }, isBottleneck) {
  const name = id.length > NAME_LENGTH ? `${id.slice(0, NAME_LENGTH - 1)}…` : id;
  const inner = BOX.width - 50;
  const transform = `translate(${x - BOX.width / 2} ${y - BOX.height / 2})`;
  return svg(
    "g.component",
    { class: isBottleneck && "bottleneck", transform },
    svg("title", `${id}: ${kind} ${className}, ${percent(busy)} busy, ${count(queued)} queued`),
    svg("rect.box", { ...BOX, rx: kind === "spout" ? 12 : 4 }),
    svg("text.name", { x: 9, y: 16 }, name),
    svg("text.share", { x: BOX.width - 9, y: 29 }, percent(busy)),
    isBottleneck && svg("text.flag", { x: 9, y: 29 }, "bottleneck"),
    !isBottleneck && [
      svg("rect.track", { x: 9, y: 23, width: inner, height: 4, rx: 2 }),
      svg("rect.fill", { x: 9, y: 23, width: (inner * busy).toFixed(1), height: 4, rx: 2 }),
    ],
  );
}
