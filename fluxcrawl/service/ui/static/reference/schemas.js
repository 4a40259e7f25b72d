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
    if (alternatives)
      return [...new Set(alternatives.map((option) => this.type(option)))].join(" or ");
    const resolved = this.resolve(schema);
    if (resolved.enum || "const" in resolved)
      return (resolved.enum ?? [resolved.const]).map((value) => JSON.stringify(value)).join(" | ");
    if (resolved.prefixItems)
      return `[${resolved.prefixItems.map((item) => this.type(item)).join(", ")}]`;
    if (resolved.type === "array") return `list of ${this.type(resolved.items)}`;
    return resolved.format ?? resolved.type ?? "any";
  }

  /** A list of an object's fields, or of those of a list's items. Null if it has none. */
  fields(schema, depth = 0) {
    const resolved = this.resolve(schema);
    if (depth > MAX_DEPTH) return null;
    if (resolved.items) return this.fields(resolved.items, depth + 1);
    const entries = Object.entries(resolved.properties ?? {});
    if (!entries.length) return null;
    return h(
      "ul.schema",
      entries.map(([name, each]) =>
        this.field(name, each, resolved.required?.includes(name), depth),
      ),
    );
  }

  field(name, schema, isRequired, depth = 0) {
    const resolved = this.resolve(schema);
    const alternatives = (schema.anyOf ?? schema.oneOf ?? [schema]).map((one) =>
      this.fields(one, depth + 1),
    );
    const inner = alternatives.filter(Boolean);
    return h(
      "li",
      h(
        "div.signature",
        h("code.name", name),
        h("span.muted", [this.type(schema), ...bounds(resolved)].join(", ")),
        isRequired && h("span.required", "required"),
      ),
      resolved.description && h("p", prose(resolved.description)),
      inner.length > 0 && h("details", h("summary", `Fields of ${name}`), inner),
    );
  }

  /** With `isBrief`, of the optional fields only those that the document has an example of. */
  example(schema, isBrief, depth = 0) {
    const resolved = this.resolve(schema);
    const inner = (each) => this.example(each, isBrief, depth + 1);
    if (resolved.examples?.length) return resolved.examples[0];
    if (resolved.enum || "const" in resolved) return resolved.enum?.[0] ?? resolved.const;
    if (depth > MAX_DEPTH) return null;
    if (resolved.type === "array") return (resolved.prefixItems ?? [resolved.items]).map(inner);
    if (resolved.type === "string") return FORMATS[resolved.format] ?? "text";
    // A deadline must lie ahead, so the document can have no example of one.
    if (resolved.description?.startsWith("Unix time")) return Math.round(Date.now() / 1000) + 3600;
    if (resolved.type in SAMPLES)
      return resolved.default ?? resolved.minimum ?? SAMPLES[resolved.type];
    const isShown = ([name, each]) =>
      !isBrief || resolved.required?.includes(name) || this.resolve(each).examples;
    const shown = Object.entries(resolved.properties ?? {}).filter(isShown);
    return Object.fromEntries(shown.map(([name, each]) => [name, inner(each)]));
  }
}

function bounds(schema) {
  const limits = [
    ["minimum", (value) => `at least ${count(value)}`],
    ["exclusiveMinimum", (value) => `over ${count(value)}`],
    ["maximum", (value) => `at most ${count(value)}`],
    ["maxLength", (value) => `up to ${count(value)} characters`],
    ["maxItems", (value) => `up to ${count(value)} items`],
    ["default", (value) => value !== "" && typeof value !== "object" && `default ${value}`],
  ];
  return limits.map(([key, wording]) => key in schema && wording(schema[key])).filter(Boolean);
}
