// The links in the header, which the API's reference page has too.

import { h, patch } from "../dom.js";
import { href } from "../places.js";

const FOR_OPERATOR = { nodes: "Nodes", blocks: "Blocks", keys: "Keys" };

/** Only the sections that `me` may open. `base` is the UI's address, from another page. */
export function drawSections(me, current, base = "") {
  const link = (section, label, target = base + href([section])) =>
    h("a", { href: target, "aria-current": section === current && "page" }, label);
  patch(
    document.getElementById("sections"),
    me ? link("jobs", "Jobs") : Boolean(base) && link("jobs", "Sign in"),
    me?.operator && Object.entries(FOR_OPERATOR).map((entry) => link(...entry)),
    link("docs", "API", "docs"),
  );
}
