// The dialogs that change a job's limits, scope, filters and extractors.

import { call } from "../../api.js";
import { h, patch } from "../../dom.js";
import { ask } from "../../parts/dialog.js";
import { Editor } from "../../parts/editor.js";
import { field, select, showErrors } from "../../parts/forms.js";
import { announce, prose } from "../../parts/notices.js";
import { MASK } from "../../parts/secrets.js";
import { toYaml } from "../../parts/yaml.js";
import { refresh } from "../../polling.js";
import { warn } from "./warnings.js";

const LIMITS = {
  pages: "Pages",
  pages_per_host: "Pages per host",
  depth: "Depth",
  seconds: "Seconds",
};
const LIMIT_SETTINGS = {
  pages: "crawl.max.pages",
  pages_per_host: "crawl.max.pages.per.host",
  depth: "crawl.max.depth",
};
const SCOPES = [
  ["", "The service's default"],
  ["host", "The same host"],
  ["domain", "The same domain"],
  ["prefix", "Under the seed's path"],
  ["any", "Anywhere"],
];

/** `focused` is the name of the limit to start at. */
export function changeLimits(job, focused) {
  const { limits = {} } = job.submitted;
  const chosen = job.submitted.scope ?? inConfig(job, "crawl.scope") ?? "";
  const inputs = Object.keys(LIMITS).map((name) =>
    h("input", {
      id: `limit-${name}`,
      name,
      inputmode: "numeric",
      autocomplete: "off",
      value: limits[name] ?? inConfig(job, LIMIT_SETTINGS[name]),
      autofocus: name === focused,
    }),
  );
  const scope = select({ id: "limit-scope", name: "scope" }, SCOPES, chosen);
  const mark = (errors) => {
    for (const control of [...inputs, scope]) {
      const own = errors.filter((error) => error.field.split(".").at(-1) === control.name);
      showErrors(
        control,
        own.map((error) => error.detail),
      );
    }
    return scope.form.querySelector("[aria-invalid=true]");
  };
  // Only what was edited is sent, so that the rest stays as it is wherever it was set.
  const action = async () => {
    const edited = inputs.filter((input) => input.value.trim() !== input.defaultValue);
    const wrong = edited.filter((input) => !/^\d*$/.test(input.value.trim()));
    const detail = "Write a whole number in digits only, such as 1000.";
    mark(wrong.map(({ name }) => ({ field: name, detail })))?.focus();
    if (wrong.length) return false;
    const values = edited.map(({ name, value }) => [name, value.trim() ? Number(value) : null]);
    const json = { limits: Object.fromEntries(values) };
    if (scope.value !== chosen) json.scope = scope.value || null;
    return send(job, { json }, mark);
  };
  const content = [
    h(
      "div.fields.pairs",
      inputs.map((input) => field(LIMITS[input.name], input)),
    ),
    h("p.hint", "An empty limit is the service's, or none. A new time limit counts from now."),
    field("Follow links to", scope),
  ];
  ask({ title: "Change the limits and scope", content, verb: "Change", action });
}

export function changeRules(job) {
  const { filters, extractors } = job.submitted;
  const problems = h("ul.verdict", { id: "rule-problems", "aria-live": "polite" });
  const mark = (errors) => {
    editor.mark(errors);
    const item = ({ line, detail }) =>
      h("li.bad", h("span", line ? `Line ${line}: ` : null, prose(detail)));
    patch(problems, errors.map(item));
    return errors.length > 0 ? editor.input : null;
  };
  const editor = new Editor({ id: "rules", "aria-describedby": problems.id }, () => mark([]));
  // A rule in `config` may have had a part masked, which must not be sent back.
  const shown = (given, key) => {
    const value = given ?? inConfig(job, key) ?? null;
    return JSON.stringify(value).includes(MASK) ? undefined : value;
  };
  editor.text = toYaml({
    filters: {
      links: shown(filters?.links, "filters.links"),
      content: shown(filters?.content, "filters.content"),
    },
    extractors: shown(extractors, "extractors"),
  });
  const hint =
    "`null` removes one, and what is left out stays. Stored pages are read again, without a request.";
  const content = h(
    "div.field",
    h("label", { for: "rules" }, "Filters and extractors, as YAML"),
    editor.element,
    h("p.hint", prose(hint)),
    problems,
  );
  const action = () => send(job, { body: editor.text, type: "application/yaml" }, mark);
  ask({ title: "Change the filters and extractors", content, verb: "Change", action });
}

/** A job may have given a field as the setting that it stands for. */
function inConfig(job, key) {
  return Object.entries(job.submitted.config ?? {}).find(
    ([name]) => name.toLowerCase() === key,
  )?.[1];
}

/** `mark` shows errors, and gives the first control that has one. */
async function send(job, options, mark) {
  try {
    const { warnings } = await call("PATCH", `/jobs/${job.id}`, options);
    warn(job.id, warnings);
    announce("The job is changed.");
    refresh();
    return true;
  } catch (problem) {
    const wrong = mark(problem.errors ?? []);
    if (!wrong) throw problem;
    wrong.focus();
    return false;
  }
}
