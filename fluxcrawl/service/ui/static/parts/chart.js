// Charts over time. The plot stretches to its box, and its labels are HTML, so they do not.

import { h, svg } from "../dom.js";
import { duration, short } from "../format.js";

const SIZE = 1000;
const STEPS_S = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400,
];

/** A series has a `name`, a `tone` and `points` of `[seconds, value]`. */
export function lineChart(label, spanS, series) {
  const top = ceiling(series.flatMap((line) => line.points.map(([, value]) => value)));
  const draw = ({ tone, points }) => {
    const rise = Math.max(0, points.findIndex(([, value]) => value > 0) - 1);
    const path = points
      .slice(rise)
      .map(([at, value]) => `${scaled(at, spanS)},${SIZE - scaled(value, top)}`);
    return svg(
      "g",
      { class: tone },
      svg("polygon.area", { points: `${path.join(" ")} ${SIZE},${SIZE}` }),
      svg("polyline.stroke", { points: path.join(" ") }),
    );
  };
  return frame(label, spanS, top, series.map(draw));
}

/** Bars of equal width that fill the span. Each has a `value` and a `title`. */
export function barChart(label, spanS, bars) {
  const top = ceiling(bars.map((bar) => bar.value));
  const step = SIZE / bars.length;
  const draw = ({ value, title }, index) => {
    const height = scaled(value, top);
    const box = { x: (index + 0.12) * step, width: 0.76 * step, y: SIZE - height, height };
    return svg("rect.column", box, svg("title", title));
  };
  return frame(label, spanS, top, svg("g.active", bars.map(draw)));
}

export function legend(series) {
  return h(
    "ul.legend",
    series.map(({ name, tone }) => h("li", { class: tone }, name)),
  );
}

function frame(label, spanS, top, marks) {
  const stepS = STEPS_S.find((step) => step * 4 >= spanS) ?? Math.ceil(spanS / 4 / 86_400) * 86_400;
  const times = Array.from({ length: Math.floor((spanS * 0.95) / stepS) + 1 }, (_, n) => n * stepS);
  return h(
    "div.chart",
    { role: "img", "aria-label": label },
    h(
      "div.plot",
      [0, 0.5, 1].map((share) => h("span.level", { "--at": share }, h("span", short(top * share)))),
      svg("svg", { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none" }, marks),
      times.map((at) => h("span.tick", { "--at": (at / spanS).toFixed(4) }, duration(at))),
    ),
  );
}

const scaled = (value, whole) => Math.round((value / whole) * SIZE);

/** A round number at or above all values, whose half is round too. */
function ceiling(values) {
  const most = Math.max(2, ...values);
  const power = 10 ** Math.floor(Math.log10(most));
  return [1, 1.6, 2, 3, 4, 6, 8, 10].find((step) => step * power >= most) * power;
}
