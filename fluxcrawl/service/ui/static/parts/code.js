// Text to copy.

import { h } from "../dom.js";
import { announce } from "./notices.js";

export function codeBlock(label, text) {
  const button = h(
    "button.quiet",
    { type: "button", onclick: copy, "aria-label": `Copy: ${label}` },
    "Copy",
  );
  return h("figure.code", h("figcaption", h("span", label), button), h("pre", text));
}

async function copy(event) {
  const block = event.currentTarget.closest("figure").querySelector("pre");
  try {
    await navigator.clipboard.writeText(block.textContent);
    announce("Copied.");
  } catch {
    getSelection().selectAllChildren(block); // Plain HTTP has no clipboard, except on localhost.
    announce("Selected. Press Ctrl+C or ⌘C to copy it.");
  }
}
