// The course of each edge of a laid-out graph: an SVG path, its arrow's tip and its label's place.

import { BOX, LABEL, LOOP_WIDTH } from "./graph-layout.js";

export const ARROW = 6;
const CORNER = 12;
const SPACING = 9;

export function wire({ stops, isUpward }, layout) {
  const upper = end(stops[0], stops[1], layout, isUpward);
  const lower = end(stops.at(-1), stops.at(-2), layout, !isUpward);
  // An edge runs straight past boxes, and bends only in the gaps between them.
  const through = stops.slice(1, -1).flatMap(({ x, y, layer }) => {
    const half = layer % 2 ? 0 : BOX.height / 2;
    return [
      [x, y - half],
      [x, y + half],
    ];
  });
  const points = [upper.joint, ...through, lower.joint];
  const curves = points.slice(1).map(([x, y], index) => {
    const middle = (points[index][1] + y) / 2;
    return `C${points[index][0]},${middle} ${x},${middle} ${x},${y}`;
  });
  return {
    path: [`M${upper.start}`, upper.leaving, ...curves, lower.arriving].join(""),
    tip: (isUpward ? upper : lower).tip,
    label: [stops[1].x, stops[1].y + (isUpward ? 2 : -2)],
  };
}

export function loop({ x, y }) {
  const side = x + BOX.width / 2;
  const path = `M${side},${y - 14}c${LOOP_WIDTH * 0.8},0 ${LOOP_WIDTH * 0.8},28 ${ARROW},28`;
  return { path, tip: [side, y + 14, 180], label: [side + LOOP_WIDTH - LABEL.width / 2, y] };
}

/** Where an edge meets `box` on its way to the stop `next`. From `joint` on it is vertical. */
function end(box, next, layout, hasArrow) {
  const down = Math.sign(next.y - box.y);
  const side = sideFor(box, next, layout);
  const gap = hasArrow ? ARROW : 0;
  const fellows = (down > 0 ? box.below : box.above).filter(
    (other) => sideFor(box, other, layout) === side,
  );
  const place = fellows.sort((a, b) => (a.x - b.x) * (side || 1)).indexOf(next);
  if (!side) {
    // As near to the next stop as the edges beside it allow.
    const reach = BOX.width / 2 - 10;
    const step = Math.min(SPACING, (2 * reach) / fellows.length);
    const most = box.x + reach - (fellows.length - 1 - place) * step;
    const x = Math.min(Math.max(next.x, box.x - reach + place * step), most);
    const y = box.y + (down * BOX.height) / 2;
    const start = [x, y + down * gap];
    return { start, joint: start, leaving: "", arriving: "", tip: [x, y, -90 * down] };
  }
  // The outermost edge meets the box nearest to its middle, so that none crosses another.
  const x = box.x + (side * BOX.width) / 2;
  const y =
    box.y + down * (3 + (fellows.length - 1 - place) * Math.min(SPACING, 12 / fellows.length + 2));
  const [start, joint] = [
    [x + side * gap, y],
    [next.x, y + down * CORNER],
  ];
  const [corner, level] = [
    [next.x, y],
    [next.x - side * CORNER, y],
  ];
  const tip = [x, y, side > 0 ? 180 : 0];
  return {
    start,
    joint,
    tip,
    leaving: `L${level}Q${corner} ${joint}`,
    arriving: `Q${corner} ${level}L${start}`,
  };
}

/** -1 or 1 if the way to `next` is clear from the box's left or right side, and otherwise 0. */
function sideFor(box, next, { layers }) {
  const side = Math.sign(next.x - box.x);
  const beside = layers[box.layer][box.index + side];
  const hasLoop = side > 0 && box.right > box.left;
  const isFar = Math.abs(next.x - box.x) >= BOX.width / 2 + CORNER + ARROW;
  const isClear = !beside || (beside.x - next.x) * side > beside.left + beside.right;
  return isFar && isClear && !hasLoop ? side : 0;
}
