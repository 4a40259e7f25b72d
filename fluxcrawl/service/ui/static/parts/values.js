// Single values: states, times, shares and crawled URLs.

import { h } from "../dom.js";
import { capital, count, moment, relative } from "../format.js";

const CELL_LENGTH = 300;
const STATE_TONES = { running: "active", paused: "warn", finished: "good", failed: "bad" };
const STATUSES = {
  FETCHED: ["Fetched", "good"],
  REDIRECTION: ["Redirected", null],
  FETCH_ERROR: ["Failed", "bad"],
  ERROR: ["Failed", "bad"],
  DISCOVERED: ["Waiting", null],
};

export const badge = (text, tone) => h("span.badge", { class: tone }, text);
export const stateBadge = (state) => badge(capital(state), STATE_TONES[state]);
export const statusBadge = (status) => badge(...(STATUSES[status] ?? [status]));
export const ownerOf = (job) => job.owner_name ?? `${job.owner} (revoked)`;

export const nothing = () => h("span.faint", "–");
export const figure = (number) => h("span", { class: !number && "faint" }, count(number));
export const when = (time) => h("time", { datetime: time, title: moment(time) }, relative(time));
export const meter = (share) => h("span.meter", { "--share": share.toFixed(3) });

/** A link only if it leads to the web, and one that tells the site nothing of this page. */
export function crawledLink(url) {
  if (!/^https?:\/\//i.test(url)) return h("span", url);
  return h("a", { href: url, rel: "noreferrer noopener", target: "_blank" }, url);
}

export function recordCell(value) {
  if (value === null || value === undefined) return nothing();
  const text = [value]
    .flat()
    .map((part) => (typeof part === "string" ? part : JSON.stringify(part)))
    .join(", ");
  return text.length > CELL_LENGTH ? `${text.slice(0, CELL_LENGTH)}…` : text;
}
