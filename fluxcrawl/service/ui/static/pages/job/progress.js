// A job's counts, and its speed, over its life.

import { now } from "../../clock.js";
import { h } from "../../dom.js";
import { count, duration, rate } from "../../format.js";
import { barChart, legend, lineChart } from "../../parts/chart.js";
import { empty } from "../../parts/notices.js";

const MAX_BARS = 48;
const MAX_SAMPLES = 300;
const SETTLING_MS = 1000;
const SERIES = [
  { key: "fetched", name: "Fetched", tone: "active" },
  { key: "redirected", name: "Redirected", tone: "calm" },
  { key: "failed", name: "Failed", tone: "bad" },
];
const total = (sample) => sample.fetched + sample.redirected + sample.failed;

export function progressCharts(job, allSamples) {
  // The last second is still being counted, and would look like a fall in speed.
  const end = job.ended_at ? new Date(job.ended_at) : now() - SETTLING_MS;
  const samples = allSamples.filter((sample) => job.ended_at || new Date(sample.at) <= end);
  if (!samples.some(total)) {
    return empty(
      "No pages yet",
      job.ended_at ? "This job tried no URL." : "The charts start with the first answer.",
    );
  }
  const since = (time) => Math.max(0, (new Date(time) - new Date(job.created_at)) / 1000);
  const last = samples.at(-1);
  const spanS = Math.max(1, since(last.at), Math.floor(since(end)));
  const pointsOf = (value) =>
    withRests(
      samples.map((sample) => [since(sample.at), value(sample)]),
      spanS,
    );
  const series = SERIES.filter(({ key }) => samples.some((line) => line[key])).map((line) => ({
    ...line,
    points: pointsOf((sample) => sample[line.key]),
  }));
  const bars = speeds(pointsOf(total), spanS);
  const speed = `${rate(total(last) / spanS)} on average, ${rate(Math.max(...bars.map((bar) => bar.value)))} at most`;
  return [
    h("header", h("h2", "URLs so far"), legend(series)),
    lineChart(`${count(total(last))} URLs in ${duration(spanS)}`, spanS, series),
    h("header", h("h2", "URLs a second"), h("span.muted", speed)),
    barChart(`URLs a second: ${speed}`, spanS, bars),
  ];
}

/** There is no sample while nothing changes, so a long gap is a rest and not a slow climb. */
function withRests(samples, spanS) {
  const periodS = Math.ceil(samples.at(-1)[0] / MAX_SAMPLES) + 1;
  const points = [[0, 0]];
  for (const [at, value] of samples) {
    const [before, level] = points.at(-1);
    if (at - before > periodS) points.push([at - periodS, level]);
    points.push([at, value]);
  }
  return [...points, [spanS, points.at(-1)[1]]];
}

function speeds(points, spanS) {
  const length = Math.min(MAX_BARS, Math.ceil(spanS));
  const stepS = spanS / length;
  return Array.from({ length }, (_, index) => {
    const value =
      Math.max(0, valueAt(points, (index + 1) * stepS) - valueAt(points, index * stepS)) / stepS;
    return {
      value,
      title: `${rate(value)} a second, after ${duration(Math.round(index * stepS))}`,
    };
  });
}

function valueAt(points, time) {
  const next = points.findIndex(([at]) => at > time);
  if (next < 0) return points.at(-1)[1];
  const [[start, from], [end, to]] = points.slice(next - 1);
  return from + ((to - from) * (time - start)) / (end - start);
}
