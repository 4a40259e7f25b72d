// The API's reference, drawn from its OpenAPI document.

import { h } from "../dom.js";
import { card } from "../parts/layout.js";
import { empty, loading } from "../parts/notices.js";
import { methodLabel, operation, paragraphs } from "./operation.js";
import { Schemas } from "./schemas.js";

const main = document.querySelector("main");

function reference(api) {
  const schemas = new Schemas(api);
  const routes = Object.entries(api.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, it]) => ({
      security: api.security,
      ...it,
      path,
      method,
    })),
  );
  const groups = [...Map.groupBy(routes, (it) => it.tags?.[0] ?? "Other")];
  const link = (it) =>
    h("li", h("a", { href: `#${it.operationId}` }, methodLabel(it.method), it.summary));
  const problem = schemas.fields(schemas.named.ProblemDocument);
  return h(
    "div.reference",
    h(
      "nav.contents",
      { "aria-label": "Routes" },
      groups.map(([tag, own]) => [h("p.group", tag), h("ul", own.map(link))]),
    ),
    h(
      "div.stack",
      h(
        "div.stack.introduction",
        { id: "introduction" },
        h("div.title", h("h1", "API reference"), h("span.muted", `Version ${api.info.version}`)),
        paragraphs(api.info.description),
        card(
          null,
          null,
          h("details.more", h("summary", "The fields of an error"), h("div.padded", problem)),
        ),
      ),
      groups.map(([tag, own]) => [h("h2.group", tag), own.map((it) => operation(it, schemas))]),
    ),
  );
}

main.replaceChildren(loading());
const api = await fetch("openapi.json")
  .then((it) => (it.ok ? it.json() : null))
  .catch(() => null);
main.replaceChildren(
  api ? reference(api) : empty("The service does not answer", "Reload this page to try again."),
);
document.getElementById(location.hash.slice(1))?.scrollIntoView();
