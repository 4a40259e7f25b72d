// The hosts that the operator keeps all jobs away from.

import { call, get } from "../api.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { ask } from "../parts/dialog.js";
import { actionButton, field, select } from "../parts/forms.js";
import { card, heading, pager, table } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { announce, empty } from "../parts/notices.js";
import { refresh, SELDOM_MS } from "../polling.js";

const LENGTHS = [
  ["", "Until it is lifted"],
  ["3600", "An hour"],
  ["86400", "A day"],
  ["604800", "A week"],
];
const COLUMNS = [
  ["Host", (block) => h("span.name", block.host), "main"],
  ["Until", (block) => moment(block.until), "muted"],
  ["Unblock", (block) => unblockButton(block.host), "action"],
];

export function blocksPage({ query: { cursor }, signal }) {
  const draw = async () => {
    const { items, next } = await get("/blocks", { cursor }, signal);
    if (!items.length && !cursor) return empty("No host is blocked");
    return [table(COLUMNS, items, (block) => block.host), pager(next)];
  };
  const add = h("button.primary", { onclick: () => askToBlock("") }, "Block a host");
  const content = [
    heading("Blocks", "No job sends a request to these hosts.", add),
    card(
      null,
      null,
      live(signal, draw, () => SELDOM_MS),
    ),
  ];
  return { title: "Blocks", content };
}

export function blockButton(host) {
  const onclick = () => askToBlock(host);
  return h("button", { type: "button", "aria-label": `Block ${host}`, onclick }, "Block");
}

export function unblockButton(host) {
  return actionButton({ "aria-label": `Unblock ${host}` }, "Unblock", async () => {
    await call("DELETE", "/blocks", { query: { host } });
    announce(`${host} is no longer blocked. Start the jobs that have ended meanwhile.`);
    refresh();
  });
}

function askToBlock(value) {
  const host = h("input", { id: "block-host", value, spellcheck: "false", autocapitalize: "off" });
  const length = select({ id: "block-length" }, LENGTHS);
  const action = async () => {
    const json = { host: host.value, seconds: Number(length.value) || undefined };
    announce(`${(await call("POST", "/blocks", { json })).host} is blocked.`);
    refresh();
  };
  const content = [
    field("Host", host, "The block holds for all jobs. The host's URLs wait, and none is lost."),
    field("For how long", length),
  ];
  ask({ title: "Block a host", content, verb: "Block", action });
}
