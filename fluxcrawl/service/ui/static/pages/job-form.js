// The short form for a new job, and the same job as YAML.

import { h } from "../dom.js";
import { field, select, showErrors } from "../parts/forms.js";

const SCOPES = [
  ["", "The same host"],
  ["domain", "The same domain, with subdomains"],
  ["prefix", "Only under each seed's path"],
  ["any", "Anywhere"],
];
const LIMITS = {
  pages: "Pages",
  depth: "Depth",
  pages_per_host: "Pages per host",
  seconds: "Seconds",
};
const SUGGESTIONS = `
# config:
#   fetcher.server.delay: 2
# filters:
#   links: {not: {prefix: /archive/}}
# extractors:
#   headings:
#     each: h2
#     fields: {text: h2}
`;

export class JobForm {
  #seeds = h("textarea.mono", {
    id: "seeds",
    rows: 4,
    placeholder: "https://example.com/",
    spellcheck: "false",
    autocapitalize: "off",
    "data-focus": true,
  });
  #name = h("input", { id: "name", maxlength: 200, autocomplete: "off" });
  #scope = select({ id: "scope" }, SCOPES);
  #limits = Object.keys(LIMITS).map((id) =>
    h("input", { id, inputmode: "numeric", placeholder: "No limit" }),
  );

  seedsField = field("Seeds", this.#seeds, "The URLs to start from, one on each line.");
  otherFields = [
    h(
      "div.fields",
      field("Name", this.#name, "If empty, the first seed's host."),
      field("Follow links to", this.#scope),
    ),
    h(
      "fieldset",
      h("legend", "Limits"),
      h(
        "div.fields.small",
        this.#limits.map((input) => field(LIMITS[input.id], input)),
      ),
    ),
  ];

  get job() {
    const limits = this.#limits
      .filter((input) => input.value.trim())
      .map((input) => [input.id, numberIn(input.value)]);
    return {
      name: this.#name.value.trim() || undefined,
      seeds: this.#seedLines().map((line) => line.text),
      scope: this.#scope.value || undefined,
      limits: Object.fromEntries(limits),
    };
  }

  get yaml() {
    const { name, seeds, scope, limits } = this.job;
    const bounds = Object.entries(limits).map(([key, value]) => `  ${key}: ${scalar(value)}`);
    const lines = [
      name && `name: ${scalar(name)}`,
      "seeds:",
      seeds.length ? seeds.map((seed) => `  - ${scalar(seed)}`) : "  # - https://example.com/",
      scope && `scope: ${scope}`,
      bounds.length && ["limits:", ...bounds],
    ];
    return `${lines.flat().filter(Boolean).join("\n")}\n${SUGGESTIONS}`;
  }

  /** Shows each of the API's errors at its field, and gives those that have none here. */
  mark(errors) {
    const controls = [this.#seeds, this.#name, this.#scope, ...this.#limits];
    const idOf = ({ field }) => field.replace(/^limits\.|\[\d+\]$/, "");
    const lines = this.#seedLines();
    const wording = ({ field, detail }) => {
      const line = lines[field.match(/^seeds\[(\d+)\]$/)?.[1]];
      return line ? `Line ${line.number}: ${detail}` : detail;
    };
    for (const control of controls)
      showErrors(control, errors.filter((error) => idOf(error) === control.id).map(wording));
    return errors.filter((error) => !controls.some((control) => control.id === idOf(error)));
  }

  #seedLines() {
    const lines = this.#seeds.value
      .split("\n")
      .map((text, index) => ({ text: text.trim(), number: index + 1 }));
    return lines.filter(({ text }) => text && !text.startsWith("#"));
  }
}

/** What is no number stays text, for the service to refuse in its own words. */
function numberIn(text) {
  const number = Number(text.trim().replace(/[, ](?=\d{3}\b)/g, ""));
  return Number.isFinite(number) ? number : text;
}

/** In quotes, unless YAML is sure to read it back as it is. */
function scalar(value) {
  const isPlain =
    /^[a-z][\w ./:?=&%~+-]*[\w/]$/i.test(value) &&
    !/: |^(true|false|null|yes|no|on|off)$/i.test(value);
  return isPlain ? value : JSON.stringify(value);
}
