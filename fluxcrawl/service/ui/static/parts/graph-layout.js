// Lays out any directed graph from top to bottom, in layers (Sugiyama's method).
//
// Boxes sit on even layers. An edge has a stop on every layer that it crosses, and its first stop
// is wide enough for its label, so that nothing is ever drawn over anything else.

export const BOX = { width: 112, height: 36 };
export const LABEL = { width: 44, height: 14 };
export const LOOP_WIDTH = 64;
const LAYER_HEIGHT = 38;
const GAP = 10;
const SWEEPS = 12;

/**
 * `ids` should start with the sources. An edge has `from` and `to`; one that `isMain` is kept
 * straight if possible. Gives `boxes` by id, and `routes`: for each edge that is no loop, its
 * `stops` from the upper box to the lower, and whether it points upwards.
 */
export function layOut(ids, edges) {
  const proper = edges.filter((edge) => edge.from !== edge.to);
  const ranks = ranksOf(ids, proper);
  const layers = [];
  const place = (layer, width, more) => {
    const y = BOX.height / 2 + layer * LAYER_HEIGHT;
    const stop = { layer, y, left: width / 2, right: width / 2, above: [], below: [], ...more };
    (layers[layer] ??= []).push(stop);
    return stop;
  };
  const boxes = new Map(
    ids.map((id) => [id, place(2 * ranks.get(id), BOX.width, { isBox: true })]),
  );
  for (const edge of edges.filter((each) => each.from === each.to)) {
    boxes.get(edge.from).right = BOX.width / 2 + LOOP_WIDTH;
  }
  const links = [];
  const routes = proper.map((edge) => {
    const ends = [boxes.get(edge.from), boxes.get(edge.to)];
    const isUpward = ends[0].layer > ends[1].layer;
    const [top, bottom] = isUpward ? ends.reverse() : ends;
    const stops = [top];
    for (let layer = top.layer + 1; layer <= bottom.layer; layer++) {
      const upper = stops.at(-1);
      const lower = layer === bottom.layer ? bottom : place(layer, upper.isBox ? LABEL.width : 2);
      upper.below.push(lower);
      lower.above.push(upper);
      const isInner = !upper.isBox && !lower.isBox;
      links.push({ upper, lower, priority: 2 * Boolean(edge.isMain) + isInner });
      stops.push(lower);
    }
    return { edge, stops, isUpward };
  });
  untangle(layers, links);
  const width = spread(layers, columnsOf(layers.flat(), links));
  return { boxes, routes, layers, width, height: BOX.height + (layers.length - 1) * LAYER_HEIGHT };
}

/** Each box comes below all that feed it, except along the edges that close a cycle. */
function ranksOf(ids, edges) {
  const seen = new Set();
  const order = [];
  const visit = (id) => {
    if (seen.has(id)) return;
    seen.add(id);
    for (const edge of edges) if (edge.from === id) visit(edge.to);
    order.unshift(id);
  };
  ids.forEach(visit);
  const ranks = new Map();
  for (const id of order) {
    const earlier = edges.filter((edge) => edge.to === id && ranks.has(edge.from));
    ranks.set(id, Math.max(-1, ...earlier.map((edge) => ranks.get(edge.from))) + 1);
  }
  return ranks;
}

/** Sorts each layer by its neighbours' places, down and up in turn, and keeps the best order. */
function untangle(layers, links) {
  const number = (layer) => layer.forEach((stop, index) => (stop.index = index));
  const linksByLayer = layers.map((_, layer) => links.filter((link) => link.upper.layer === layer));
  let best = { crossings: Infinity };
  layers.forEach(number);
  for (let sweep = 0; sweep < SWEEPS && best.crossings; sweep++) {
    const side = sweep % 2 ? "below" : "above";
    const pull = (stop) => mean(stop[side].map((other) => other.index)) ?? stop.index;
    for (const layer of sweep % 2 ? [...layers].reverse() : layers) {
      number(layer.sort((a, b) => pull(a) - pull(b)));
    }
    let crossings = 0;
    for (const some of linksByLayer)
      for (const a of some) for (const b of some) crossings += cross(a, b);
    if (crossings < best.crossings) best = { crossings, layers: layers.map((layer) => [...layer]) };
  }
  best.layers.forEach((layer, index) => number((layers[index] = layer)));
}

function cross(a, b) {
  const turn = (a.upper.index - b.upper.index) * (a.lower.index - b.lower.index);
  return a.upper.layer === b.upper.layer && turn < 0;
}

/** Groups the stops that go straight under one another. No two such columns cross. */
function columnsOf(stops, links) {
  const straight = [];
  for (const stop of stops) stop.column = { stops: [stop], x: 0 };
  const skew = ({ upper, lower }) =>
    Math.abs(upper.index - mean(lower.above.map((other) => other.index))) +
    Math.abs(lower.index - mean(upper.below.map((other) => other.index)));
  for (const link of [...links].sort((a, b) => b.priority - a.priority || skew(a) - skew(b))) {
    const clashes = (other) =>
      other.upper === link.upper || other.lower === link.lower || cross(other, link);
    if (straight.some(clashes)) continue;
    straight.push(link);
    for (const stop of link.lower.column.stops) {
      stop.column = link.upper.column;
      stop.column.stops.push(stop);
    }
  }
  return [...new Set(stops.map((other) => other.column))];
}

/** Gives each stop its `x`: packed to the left, then drawn towards its neighbours. */
function spread(layers, columns) {
  const beside = (stop, step) => layers[stop.layer][stop.index + step];
  const leftmost = (column) =>
    Math.max(
      ...column.stops.map((stop) => {
        const other = beside(stop, -1);
        return stop.left + (other ? other.column.x + other.right + GAP : 0);
      }),
    );
  for (const _ of columns) for (const column of columns) column.x = leftmost(column);

  const width = Math.max(...layers.flat().map((stop) => stop.column.x + stop.right));
  const rightmost = (column) =>
    Math.min(
      ...column.stops.map((stop) => {
        const other = beside(stop, 1);
        return (other ? other.column.x - other.left - GAP : width) - stop.right;
      }),
    );
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const column of columns) {
      const others = column.stops.flatMap((other) => [...other.above, ...other.below]);
      const wish = mean(
        others.filter((other) => other.column !== column).map((other) => other.column.x),
      );
      column.x = Math.min(Math.max(wish ?? column.x, leftmost(column)), rightmost(column));
    }
  }
  for (const stop of layers.flat()) stop.x = Math.round(stop.column.x);
  return width;
}

function mean(numbers) {
  return numbers.length ? numbers.reduce((a, b) => a + b) / numbers.length : null;
}
