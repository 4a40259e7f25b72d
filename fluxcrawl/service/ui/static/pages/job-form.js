// The short form for a new job, and the same job as YAML.

import { h } from "../dom.js";
import { field, select, showErrors } from "../parts/forms.js";
import { toYaml } from "../parts/yaml.js";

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
/** By their names in `/me/job-options`. */
const SWITCHES = {
  markdown: {
    setting: "content.markdown",
    label: "Markdown",
    hint: "Each page without its navigation, to download as files, or as chunks for a retrieval index.",
  },
  requisites: {
    setting: "crawl.requisites",
    label: "Requisites",
    hint: "Images, styles and scripts from any host, so that the WACZ archive replays in full.",
  },
};
const SUGGESTIONS = `# filters:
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
    h("input", { id, inputmode: "numeric", placeholder: "No limit", autocomplete: "off" }),
  );
  #texts = [this.#seeds, this.#name, this.#scope, ...this.#limits];
  #switches = Object.keys(SWITCHES).map((id) => h("input", { id, type: "checkbox" }));
  /** The settings whose switch differs from the service's default. */
  #config = {};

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
    h(
      "fieldset",
      h("legend", "Also keep"),
      h(
        "div.fields.switches",
        this.#switches.map((box) => field(SWITCHES[box.id].label, box)),
      ),
    ),
  ];

  constructor(onEdit) {
    for (const control of [...this.#texts, ...this.#switches]) control.oninput = onEdit;
  }

  /** Sets the switches up by the answer of `/me/job-options`. */
  offer(options) {
    for (const box of this.#switches) {
      const { setting, hint } = SWITCHES[box.id];
      const { default: isDefault, may_enable: mayEnable } = options[box.id];
      if (!mayEnable) delete this.#config[setting];
      box.checked = this.#config[setting] ?? isDefault;
      box.disabled = !mayEnable;
      box.onchange = () => {
        if (box.checked === isDefault) delete this.#config[setting];
        else this.#config[setting] = box.checked;
      };
      const refusal = mayEnable ? "" : " The operator has not allowed them.";
      box.closest(".field").querySelector(".hint").textContent = hint + refusal;
    }
  }

  /** All that was typed and switched, as it was. */
  get state() {
    const texts = this.#texts.map(({ id, value }) => [id, value]);
    return { ...Object.fromEntries(texts), config: this.#config };
  }

  set state(state) {
    for (const control of this.#texts) control.value = state[control.id] ?? "";
    this.#config = state.config;
  }

  get isEmpty() {
    return !this.#texts.some(({ value }) => value.trim()) && !Object.keys(this.#config).length;
  }

  get job() {
    const limits = this.#limits
      .filter(({ value }) => value.trim())
      .map(({ id, value }) => [id, wholeNumberIn(value) ?? value]);
    const fields = {
      name: this.#name.value.trim(),
      seeds: this.#seedLines().map((line) => line.text),
      scope: this.#scope.value,
      limits: Object.fromEntries(limits),
      config: this.#config,
    };
    return Object.fromEntries(
      Object.entries(fields).filter(([, value]) => Object.keys(value).length),
    );
  }

  get yaml() {
    const { job } = this;
    return [
      !job.seeds && "seeds:\n  # - https://example.com/\n",
      Object.keys(job).length && toYaml(job),
      "\n",
      !job.config && "# config:\n#   fetcher.server.delay: 2\n",
      SUGGESTIONS,
    ]
      .filter(Boolean)
      .join("");
  }

  /** What is wrong before the service is asked, as the API would give it. */
  errors(hasFile) {
    const detail = "Write a whole number, such as 1000.";
    const errors = this.#limits
      .filter(({ value }) => value.trim() && wholeNumberIn(value) === null)
      .map(({ id }) => ({ field: `limits.${id}`, detail }));
    if (!hasFile && !this.#seedLines().length)
      errors.push({ field: "seeds", detail: "Enter a URL, or choose a seed file." });
    return errors;
  }

  /** Shows each error at its field, and gives those that have none here. */
  mark(errors, aboveSeedErrors) {
    const controls = [...this.#texts, ...this.#switches];
    const isAt = ({ id }, { field }) =>
      field.replace(/^(limits|config)\.|\[\d+\]$/, "") === (SWITCHES[id]?.setting ?? id);
    const lines = this.#seedLines();
    const wording = ({ field, detail, line }) => {
      const number = line ?? lines[field.match(/^seeds\[(\d+)\]$/)?.[1]]?.number;
      // A field's own setting has a name that the form does not show.
      return number ? `Line ${number}: ${detail}` : detail.replace(/^(crawl|content)\.\S+/, "This");
    };
    for (const control of controls) {
      const messages = errors.filter((error) => isAt(control, error)).map(wording);
      showErrors(control, control === this.#seeds ? [...aboveSeedErrors, ...messages] : messages);
    }
    return errors.filter((error) => !controls.some((control) => isAt(control, error)));
  }

  /** A list that was pasted may have a comma after each URL. */
  #seedLines() {
    const lines = this.#seeds.value
      .split("\n")
      .map((text, index) => ({ text: text.trim().replace(/ ?[,;]$/, ""), number: index + 1 }));
    return lines.filter(({ text }) => text && !text.startsWith("#"));
  }
}

/** Null if it is none. Digits may be grouped in any country's way: 1,000 and 1.000 are the same. */
function wholeNumberIn(text) {
  const isWhole = /^(\d+|[1-9]\d{0,2}([,.'’\s])\d{3}(\2\d{3})*)$/.test(text.trim());
  return isWhole ? Number(text.replace(/\D/g, "")) : null;
}
