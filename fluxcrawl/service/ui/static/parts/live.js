// A part of a page that loads by itself, and keeps itself up to date.

import { h, patch } from "../dom.js";
import { poll } from "../polling.js";
import { failure, loading } from "./notices.js";

/** `draw` is asynchronous and gives the content. Without `pause` it is not repeated. */
export function live(signal, draw, pause = () => Infinity, meanwhile = undefined) {
  const part = h("div", loading(meanwhile));
  let hasContent = false;
  const task = async () => {
    patch(part, await draw());
    if (!hasContent) document.dispatchEvent(new Event("loaded-part"));
    hasContent = true;
  };
  // During an outage, old figures under the banner say more than an error in every part.
  poll(signal, task, pause, (problem) => {
    if (!(hasContent && problem.mayPass)) patch(part, failure(problem));
  });
  return part;
}
