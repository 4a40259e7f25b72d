// Numbers and times, as people read them.

import { now } from "./clock.js";

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

export const count = (number) => WHOLE.format(number);
export const short = (number) => SHORT.format(number);
export const percent = (share) => `${Math.round(share * 100)}%`;
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const moment = (time) => MOMENT.format(new Date(time));

export function rate(perS) {
  if (perS > 0 && perS < 0.1) return "<0.1";
  return short(perS < 10 ? Math.round(perS * 10) / 10 : Math.round(perS));
}

export function bytes(size) {
  if (size < 1e6) return `${count(size / 1e3)} kB`;
  return size < 1e9 ? `${count(size / 1e6)} MB` : `${(size / 1e9).toFixed(1)} GB`;
}

/** In at most two units: "2 h 5 min". */
export function duration(seconds, units = 2) {
  if (seconds < 10) return `${Number(Math.max(seconds, 0).toFixed(2))} s`;
  let left = Math.round(seconds);
  const first = UNITS.findIndex(([, size]) => left >= size);
  const parts = UNITS.slice(first, first + units).map(([name, size]) => {
    const amount = Math.floor(left / size);
    left %= size;
    return amount && `${count(amount)} ${name}`;
  });
  return parts.filter(Boolean).join(" ");
}

/** "5 min ago" or "in 2 h". */
export function relative(time) {
  const seconds = Math.round((new Date(time) - now()) / 1000);
  if (Math.abs(seconds) < 2) return "just now";
  return seconds < 0 ? `${duration(-seconds, 1)} ago` : `in ${duration(seconds, 1)}`;
}
