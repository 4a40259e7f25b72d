// Reads the JSON Schemas of an OpenAPI document: as types, as lists of fields and as examples.

import { h } from "../dom.js";
import { count } from "../format.js";
import { prose } from "../parts/notices.js";

const MAX_DEPTH = 6;
const SAMPLES = { integer: 0, number: 0, boolean: false, null: null };
const FORMATS = { "date-time": "2030-01-01T12:00:00Z", uri: "https://example.com/" };

export class Schemas {
  constructor(document) {
    this.named = document.components?.schemas ?? {};
  }

  /** Follows references, and takes the first of several alternatives. */
  resolve(schema = {}) {
    const { $ref, anyOf, oneOf, allOf, ...own } = schema;
    const inner = $ref ? this.named[$ref.split("/").at(-1)] : (anyOf ?? oneOf ?? allOf)?.[0];
    return inner ? { ...this.resolve(inner), ...own } : own;
  }

  type(schema = {}) {
    const alternatives = schema.anyOf ?? schema.oneOf;
    if (alternatives) return [...new Set(alternatives.map((it) => this.type(it)))].join(" or ");
    const it = this.resolve(schema);
    if (it.enum || "const" in it)
      return (it.enum ?? [it.const]).map((value) => JSON.stringify(value)).join(" | ");
    if (it.prefixItems) return `[${it.prefixItems.map((item) => this.type(item)).join(", ")}]`;
    if (it.type === "array") return `list of ${this.type(it.items)}`;
    return it.format ?? it.type ?? "any";
  }

  /** A list of an object's fields, or of those of a list's items. Null if it has none. */
  fields(schema, depth = 0) {
    const it = this.resolve(schema);
    if (depth > MAX_DEPTH) return null;
    if (it.items) return this.fields(it.items, depth + 1);
    const entries = Object.entries(it.properties ?? {});
    if (!entries.length) return null;
    return h(
      "ul.schema",
      entries.map(([name, each]) => this.field(name, each, it.required?.includes(name), depth)),
    );
  }

  field(name, schema, isRequired, depth = 0) {
    const it = this.resolve(schema);
    const alternatives = (schema.anyOf ?? schema.oneOf ?? [schema]).map((one) =>
      this.fields(one, depth + 1),
    );
    const inner = alternatives.filter(Boolean);
    return h(
      "li",
      h(
        "div.signature",
        h("code.name", name),
        h("span.muted", [this.type(schema), ...bounds(it)].join(", ")),
        isRequired && h("span.required", "required"),
      ),
      it.description && h("p", prose(it.description)),
      inner.length > 0 && h("details", h("summary", `Fields of ${name}`), inner),
    );
  }

  /** With `isBrief`, of the optional fields only those that the document has an example of. */
  example(schema, isBrief, depth = 0) {
    const it = this.resolve(schema);
    const inner = (each) => this.example(each, isBrief, depth + 1);
    if (it.examples?.length) return it.examples[0];
    if (it.enum || "const" in it) return it.enum?.[0] ?? it.const;
    if (depth > MAX_DEPTH) return null;
    if (it.type === "array") return (it.prefixItems ?? [it.items]).map(inner);
    if (it.type === "string") return FORMATS[it.format] ?? "text";
    // A deadline must lie ahead, so the document can have no example of one.
    if (it.description?.startsWith("Unix time")) return Math.round(Date.now() / 1000) + 3600;
    if (it.type in SAMPLES) return it.default ?? it.minimum ?? SAMPLES[it.type];
    const isShown = ([name, each]) =>
      !isBrief || it.required?.includes(name) || this.resolve(each).examples;
    const shown = Object.entries(it.properties ?? {}).filter(isShown);
    return Object.fromEntries(shown.map(([name, each]) => [name, inner(each)]));
  }
}

function bounds(schema) {
  const limits = [
    ["minimum", (it) => `at least ${count(it)}`],
    ["exclusiveMinimum", (it) => `over ${count(it)}`],
    ["maximum", (it) => `at most ${count(it)}`],
    ["maxLength", (it) => `up to ${count(it)} characters`],
    ["maxItems", (it) => `up to ${count(it)} items`],
    ["default", (it) => it !== "" && typeof it !== "object" && `default ${it}`],
  ];
  return limits.map(([key, wording]) => key in schema && wording(schema[key])).filter(Boolean);
}
