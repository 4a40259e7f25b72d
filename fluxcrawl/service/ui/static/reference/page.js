// The API's reference, drawn from its OpenAPI document.

import { call, key } from "../api.js";
import { h } from "../dom.js";
import { drawSections } from "../parts/bar.js";
import { card } from "../parts/layout.js";
import { empty, loading } from "../parts/notices.js";
import { methodLabel, operation, paragraphs } from "./operation.js";
import { Schemas } from "./schemas.js";

const main = document.querySelector("main");

function reference(api) {
  const schemas = new Schemas(api);
  const routes = Object.entries(api.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, details]) => ({
      security: api.security,
      ...details,
      path,
      method,
    })),
  );
  const groups = [...Map.groupBy(routes, (route) => route.tags?.[0] ?? "Other")];
  const link = (route) =>
    h("li", h("a", { href: `#${route.operationId}` }, methodLabel(route.method), route.summary));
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
      groups.map(([tag, own]) => [
        h("h2.group", tag),
        own.map((route) => operation(route, schemas)),
      ]),
    ),
  );
}

const showSections = (me) => drawSections(me, "docs", "./");
showSections(null);
if (key.get()) call("GET", "/me").then(showSections, () => {});
main.replaceChildren(loading());
const api = await fetch("openapi.json")
  .then((reply) => (reply.ok ? reply.json() : null))
  .catch(() => null);
main.replaceChildren(
  api ? reference(api) : empty("The service does not answer", "Reload this page to try again."),
);
document.getElementById(location.hash.slice(1))?.scrollIntoView();
