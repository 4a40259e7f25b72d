// Repeats calls: one at a time, only in a visible tab, and less often while they fail.

import { Problem } from "./api.js";

export const OFTEN_MS = 2000;
export const SELDOM_MS = 10_000;
const LONGEST_BACKOFF_MS = 15_000;

const changes = new EventTarget();
let generation = 0;
let quietUntil = 0; // The rate limit is the key's, so one Retry-After holds every poll.

/** Something has changed: ask everything again now. */
export function refresh() {
  generation += 1;
  changes.dispatchEvent(new Event("change"));
}

/** Runs `task` until `signal` aborts. `pause` gives the milliseconds between runs, or Infinity. */
export async function poll(signal, task, pause, onProblem = () => {}) {
  for (let failures = 0; await mayAsk(signal);) {
    const asked = generation;
    let waitMs;
    try {
      await task();
      [failures, waitMs] = [0, pause()];
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Problem)) throw error;
      onProblem(error);
      quietUntil = Math.max(quietUntil, performance.now() + error.retryAfterS * 1000);
      waitMs = error.mayPass ? Math.min(1000 * 2 ** failures++, LONGEST_BACKOFF_MS) : Infinity;
    }
    if (asked === generation) await wait(signal, waitMs, changes, "change");
  }
}

async function mayAsk(signal) {
  while (!signal.aborted && (document.hidden || performance.now() < quietUntil)) {
    const ms = document.hidden ? Infinity : quietUntil - performance.now();
    await wait(signal, ms, document, "visibilitychange");
  }
  return !signal.aborted;
}

/** Until the time is up, the event comes or the signal aborts. */
function wait(signal, ms, target, event) {
  return new Promise((resolve) => {
    const timer = ms < Infinity && setTimeout(end, ms);
    target.addEventListener(event, end);
    signal.addEventListener("abort", end);
    if (signal.aborted) end();

    function end() {
      clearTimeout(timer);
      target.removeEventListener(event, end);
      signal.removeEventListener("abort", end);
      resolve();
    }
  });
}
