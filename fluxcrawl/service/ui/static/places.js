// Where in the UI one is. It is all in the URL's fragment, so any view can be bookmarked.

import { queryString } from "./api.js";

/** href(["jobs", id, "search"], {q: "word"}) is "#/jobs/ID/search?q=word". */
export function href(path, query) {
  return `#/${path.map(encodeURIComponent).join("/")}${queryString(query)}`;
}

export function here() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return {
    path: path.split("/").filter(Boolean).map(decoded),
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

/** Going to where one already is loads it again. */
export function go(path, query) {
  if (location.hash === href(path, query)) dispatchEvent(new Event("hashchange"));
  else location.hash = href(path, query);
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
