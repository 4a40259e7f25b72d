// Labelled fields, and forms that wait for the service.

import { Problem } from "../api.js";
import { h, patch } from "../dom.js";
import { announce, callout, prose } from "./notices.js";

/** `control` needs an id. */
export function field(label, control, hint) {
  const { id } = control;
  control.setAttribute("aria-describedby", `${id}-hint ${id}-error`);
  return h(
    "div.field",
    h("label", { for: id }, label),
    control,
    h("p.hint", { id: `${id}-hint` }, hint),
    h("div.error", { id: `${id}-error`, "aria-live": "polite" }),
  );
}

/** A message is text, or else content as `h` takes it. */
export function showErrors(control, messages) {
  control.setAttribute("aria-invalid", messages.length > 0);
  patch(
    control.closest(".field").querySelector(".error"),
    messages.map((message) => h("p", typeof message === "string" ? prose(message) : message)),
  );
}

/** `options` are pairs of a value and its text. */
export function select(attributes, options, chosen) {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h("select", attributes, options.map(option));
}

/** A form that submits once at a time. A problem that `submit` throws shows above `buttons`. */
export function form(submit, fields, buttons) {
  const report = h("div.report", { role: "alert" });
  const element = h("form.stack", { novalidate: true }, fields, report, h("div.row", buttons));
  element.oninput = ({ target }) => {
    patch(report);
    if (target.closest(".field")?.querySelector(".error p")) showErrors(target, []);
  };
  element.onsubmit = async (event) => {
    event.preventDefault();
    patch(report);
    await once(element, submit, (problem) => patch(report, callout("bad", prose(problem.message))));
  };
  return element;
}

/** A button whose action calls the service. */
export function actionButton(attributes, text, action) {
  const onclick = (event) => once(event.currentTarget, action, (error) => announce(error.message));
  return h("button", { type: "button", ...attributes, onclick }, text);
}

// `disabled` would do, but it takes the focus away.
const working = new WeakSet();

async function once(element, action, onProblem) {
  if (working.has(element)) return;
  working.add(element);
  element.classList.add("working");
  try {
    await action();
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    onProblem(error);
  } finally {
    working.delete(element);
    element.classList.remove("working");
  }
}

/** A file's bytes as they are now. A browser's own error for one that has changed says nothing. */
export async function contentOf(file) {
  try {
    return new Blob([await file.arrayBuffer()]);
  } catch {
    const detail = `${file.name} has changed or gone since you chose it. Choose it again.`;
    throw new Problem({ status: 400, title: "Unreadable file", detail });
  }
}
