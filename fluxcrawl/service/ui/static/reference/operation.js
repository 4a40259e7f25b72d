// One route: what it takes and gives, with a call to copy and an example of its answer.

import { h } from "../dom.js";
import { codeBlock } from "../parts/code.js";
import { prose } from "../parts/notices.js";

const JSON_TYPE = "application/json";

export const paragraphs = (text = "") =>
  text
    .split("\n\n")
    .filter(Boolean)
    .map((text) => h("p", prose(text)));
export const methodLabel = (method) => h("span.method", { class: method }, method.toUpperCase());

/** `route` is an OpenAPI operation, with its `method` and `path`. */
export function operation(route, schemas) {
  const { operationId: id, parameters = [], requestBody, responses } = route;
  const [status, success] = Object.entries(responses)[0];
  const answer = success.content?.[JSON_TYPE]?.schema;
  const parameter = ({ name, schema, description, required }) =>
    schemas.field(name, { description, ...schema }, required);
  return h(
    "section.card.operation",
    { id, "aria-labelledby": `${id}-title` },
    h(
      "header",
      h("h3", { id: `${id}-title` }, h("a", { href: `#${id}` }, route.summary)),
      h("p.route", methodLabel(route.method), h("span.mono", route.path)),
    ),
    h(
      "div.halves.padded",
      h(
        "div.stack",
        paragraphs(route.description),
        parameters.length > 0 &&
          h("div", h("h4", "Parameters"), h("ul.schema", parameters.map(parameter))),
        requestBody && h("div", h("h4", "Body"), bodies(requestBody.content, schemas)),
        h(
          "div",
          h("h4", "Answers"),
          Object.entries(responses).map((entry) => response(...entry, schemas)),
        ),
      ),
      h(
        "div.stack",
        codeBlock("Call", curl(route, schemas)),
        answer && codeBlock(`Shape of the ${status} answer`, pretty(schemas.example(answer))),
      ),
    ),
  );
}

/** Media types that share a schema are shown together. */
function bodies(content = {}, schemas) {
  const groups = Map.groupBy(Object.keys(content), (type) => JSON.stringify(content[type].schema));
  return [...groups.values()].map((types) => {
    const { schema } = content[types[0]];
    const meaning = h("p.muted", prose(schemas.resolve(schema).description ?? ""));
    return [h("p.media.mono", types.join(", ")), meaning, schemas.fields(schema)];
  });
}

function response(status, { description, content }, schemas) {
  const line = [
    h("code", { class: status < "400" ? "good" : "bad" }, status),
    " ",
    prose(description),
  ];
  if (status >= "400" || !content) return h("p.answer", line);
  return h("details.answer", h("summary", line), bodies(content, schemas));
}

function curl({ method, path, parameters = [], requestBody, responses, security }, schemas) {
  const variable = (name) => `$${name.toUpperCase()}`;
  const query = parameters.filter((each) => each.in === "query" && each.required);
  const url =
    new URL(".", location.href) + path.slice(1).replace(/{(\w+)}/g, (_, name) => variable(name));
  const body = requestBody?.content[JSON_TYPE]?.schema;
  const gives = Object.keys(Object.values(responses)[0].content ?? {});
  const flags = [
    method !== "get" && `-X ${method.toUpperCase()}`,
    query.length > 0 && "-G",
    gives.some((type) => type !== JSON_TYPE) && "-OJ",
  ];
  const lines = [
    ["curl", ...flags.filter(Boolean), `"${url}"`].join(" "),
    security?.length && '-H "Authorization: Bearer $FLUXCRAWL_API_KEY"',
    ...query.map(({ name }) => `--data-urlencode "${name}=${variable(name)}"`),
    body && `-H "Content-Type: ${JSON_TYPE}"`,
    body && `-d '${pretty(schemas.example(body, true)).replaceAll("'", "'\\''")}'`,
  ];
  return lines.filter(Boolean).join(" \\\n  ");
}

const pretty = (value) => JSON.stringify(value, null, 2);
