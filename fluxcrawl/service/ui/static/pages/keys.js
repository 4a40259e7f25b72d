// The clients' keys, for the operator.

import { call, create, get } from "../api.js";
import { h } from "../dom.js";
import { bytes } from "../format.js";
import { codeBlock } from "../parts/code.js";
import { ask } from "../parts/dialog.js";
import { field, form, showErrors } from "../parts/forms.js";
import { card, heading, pager, table } from "../parts/layout.js";
import { live } from "../parts/live.js";
import { announce, callout, empty } from "../parts/notices.js";
import { badge, when } from "../parts/values.js";
import { refresh } from "../polling.js";
import { editAllowance } from "./key-allowance.js";

const COLUMNS = [
  [
    "Client",
    (key) => [h("span.name", key.name), h("span.sub", key.id, " · ", when(key.created_at))],
    "main",
  ],
  ["Private hosts", (key) => entries(key.hosts)],
  ["Recipients", (key) => entries(key.recipients)],
  ["Storage", (key) => storage(key.storage), "number"],
  [
    "Action",
    (key) => h("div.row", action("Edit", key, editAllowance), action("Revoke", key, revoke)),
    "action",
  ],
];

function entries(list) {
  return list.length ? list.map((entry) => h("div.entry", entry)) : h("span.muted", "None");
}

function storage({ used_bytes: used, quota_bytes: quota }) {
  return [h("div", `${bytes(used)} of ${bytes(quota)}`), used >= quota && badge("Used up", "warn")];
}

function action(verb, key, act) {
  return h("button", { onclick: () => act(key), "aria-label": `${verb} ${key.name}` }, verb);
}

export function keysPage({ query: { cursor }, me, signal }) {
  if (!me.operator) {
    return {
      title: "Keys",
      content: empty("Only for the operator", "A client's key cannot manage keys."),
    };
  }
  const draw = async () => {
    const { items, next } = await get("/keys", { cursor }, signal);
    if (items.length || cursor) return [table(COLUMNS, items, (key) => key.id), pager(next)];
    return empty("No client keys", "Create one for each person or program that runs crawls here.");
  };
  const content = [
    heading("Keys", "A client sees only its own jobs, and cannot loosen politeness."),
    card("New key", null, creation()),
    card(null, null, live(signal, draw)),
  ];
  return { title: "Keys", content };
}

function creation() {
  const name = h("input", { id: "client", maxlength: 200, autocomplete: "off" });
  const hint = "A new key has no private hosts and no recipients. Edit it to allow some.";
  const result = h("div.stack.report", { role: "status" });
  const submit = async () => {
    showErrors(name, name.value.trim() ? [] : ["Say whose key it is."]);
    if (!name.value.trim()) return name.focus();
    result.replaceChildren();
    let made;
    try {
      made = await create("/keys", { name: name.value.trim() });
    } catch (problem) {
      if (!problem.errors?.length) throw problem;
      showErrors(name, [problem.errors[0].detail]);
      return name.focus();
    }
    name.value = "";
    result.replaceChildren(
      codeBlock(`Key of ${made.name}`, made.key),
      callout("warn", "Copy it now. It cannot be shown again."),
    );
    refresh();
  };
  return h(
    "div.padded.stack",
    form(submit, field("Client's name", name, hint), h("button.primary", "Create key")),
    result,
  );
}

function revoke({ id, name }) {
  ask({
    title: "Revoke this key?",
    content: h(
      "p",
      "The key of ",
      h("strong", name),
      " stops working at once. Its jobs go on without its private hosts, recipients and own quota," +
        " and only you see them.",
    ),
    verb: "Revoke key",
    isDestructive: true,
    action: async () => {
      await call("DELETE", `/keys/${id}`);
      announce("The key is revoked.");
      refresh();
    },
  });
}
