// A YAML editor: a plain text area over a copy of its lines, which carries numbers and errors.

import { h, patch } from "../dom.js";

const MAX_DECORATED_LINES = 2000;

export class Editor {
  #lines = h("div.lines", { "aria-hidden": "true" });
  #errors = [];

  constructor(attributes, onEdit) {
    const plain = { spellcheck: "false", autocapitalize: "off", autocomplete: "off" };
    this.input = h("textarea", { ...plain, ...attributes });
    this.element = h("div.editor", this.#lines, this.input);
    this.input.onkeydown = (event) => this.#onKey(event);
    this.input.oninput = () => {
      this.#draw();
      onEdit();
    };
  }

  get text() {
    return this.input.value;
  }

  set text(text) {
    this.input.value = text;
    this.mark([]);
  }

  /** `errors` have a `line` and a `detail`. */
  mark(errors) {
    this.#errors = errors;
    this.input.setAttribute("aria-invalid", errors.length > 0);
    this.#draw();
  }

  goTo(line) {
    const end = this.text.split("\n").slice(0, line).join("\n").length;
    this.input.setSelectionRange(end, end);
    this.input.focus();
    this.#lines.children[line - 1]?.scrollIntoView({ block: "nearest" });
  }

  #draw() {
    const lines = this.text.split("\n");
    const isLong = lines.length > MAX_DECORATED_LINES;
    this.element.classList.toggle("plain", isLong);
    patch(this.#lines, !isLong && lines.map((text, index) => this.#line(text, index + 1)));
  }

  #line(text, number) {
    const error = this.#errors.find((each) => each.line === number);
    return h(
      "div.line",
      { class: error && "wrong", "data-line": number },
      h("span.source", coloured(text)),
      error && h("span.note", error.detail.replaceAll("`", "")),
    );
  }

  // Tab is left alone, so that the keyboard can leave.
  #onKey(event) {
    if (event.key !== "Enter" || event.isComposing) return;
    if (event.ctrlKey || event.metaKey) return this.input.form.requestSubmit();
    const line = this.text.slice(0, this.input.selectionStart).split("\n").at(-1);
    const indent = line.match(/^ */)[0] + (/^[^#]*:$/.test(line) ? "  " : "");
    // Unlike a change of `value`, this can be undone.
    if (document.execCommand("insertText", false, `\n${indent}`)) event.preventDefault();
  }
}

function coloured(line) {
  if (/^\s*#/.test(line)) return h("span.comment", line);
  const [, indent, key, rest] = line.match(/^( *(?:- )?)([\w.-]+:(?= |$))?(.*)$/s);
  return [indent, key && h("span.key", key), rest];
}
