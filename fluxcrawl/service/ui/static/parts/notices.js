// What is said in place of content, or beside it.

import { h, patch } from "../dom.js";
import { href } from "../places.js";

const ANNOUNCEMENT_MS = 5000;
let timer;

/** A message of the service's, in which `this` is code. */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
}

export function empty(title, hint, action) {
  return h("div.empty", h("p.title", title), hint && h("p.muted", hint), action);
}

export function failure(problem, action) {
  const hint = [prose(problem.message), problem.mayPass && " This page keeps trying."];
  return h("div.failure", { role: "alert" }, empty(problem.title, hint, action));
}

export function notFound() {
  const back = h("a.button", { href: href(["jobs"]) }, "All jobs");
  return empty("There is no such page", "The link may be mistyped.", back);
}

export const loading = (text = "Loading…") => h("p.loading", { "data-key": "loading" }, text);

/** `tone` is "bad" or "warn". */
export const callout = (tone, ...content) => h("div.callout", { class: tone }, content);

/** Shows a line for a few seconds, and has a screen reader say it. */
export function announce(text) {
  const region = document.getElementById("announcement");
  region.replaceChildren(h("p", prose(text)));
  clearTimeout(timer);
  timer = setTimeout(() => patch(region), ANNOUNCEMENT_MS);
}
