// A question that must be answered first.

import { h } from "../dom.js";
import { form } from "./forms.js";

/** Closes once `action` has succeeded, unless that gives false. Escape cancels. */
export function ask({ title, content, verb, isDestructive = false, action }) {
  const submit = async () => {
    if ((await action()) !== false) dialog.close();
  };
  const buttons = [
    h(
      "button",
      { type: "button", autofocus: isDestructive, onclick: () => dialog.close() },
      "Cancel",
    ),
    h("button", { class: isDestructive ? "danger" : "primary" }, verb),
  ];
  const dialog = h(
    "dialog",
    { "aria-labelledby": "question", onclose: () => dialog.remove() },
    form(submit, [h("h2", { id: "question" }, title), content], buttons),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** As `ask`, but without an action. It gives whether the answer was yes. */
export function confirmed(question) {
  let isYes = false;
  const dialog = ask({ ...question, action: () => (isYes = true) });
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(isYes)));
}
