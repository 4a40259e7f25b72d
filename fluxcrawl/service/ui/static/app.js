// The frame: signs in, and shows the page that the URL names.

import { connection, get, key } from "./api.js";
import { h, patch } from "./dom.js";
import { blocksPage } from "./pages/blocks.js";
import { discardDraft, openDraftOf } from "./pages/draft.js";
import { jobPage } from "./pages/job/frame.js";
import { jobsPage } from "./pages/jobs.js";
import { keysPage } from "./pages/keys.js";
import { newJobPage } from "./pages/new-job.js";
import { nodesPage } from "./pages/nodes.js";
import { signInPage } from "./pages/sign-in.js";
import { drawSections } from "./parts/bar.js";
import { failure, notFound } from "./parts/notices.js";
import { here, href } from "./places.js";
import { poll } from "./polling.js";

const main = document.querySelector("main");
const byId = (id) => document.getElementById(id);
let me = null;
let visit = new AbortController();
let wasRefused = false;

/** A page is a function of `{path, query, me, signal}` that gives `{title, content}`. */
function pageFor([section = "jobs", id]) {
  if (section === "jobs" && id) return id === "new" ? newJobPage : jobPage;
  const pages = new Map([
    ["jobs", jobsPage],
    ["nodes", nodesPage],
    ["blocks", blocksPage],
    ["keys", keysPage],
  ]);
  return pages.get(section) ?? (() => ({ title: "Not found", content: notFound() }));
}

function navigate() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (!key.get()) return show(signInPage(navigate, wasRefused));

  const place = here();
  const load = async () => {
    me ??= await get("/me", {}, signal);
    wasRefused = false;
    openDraftOf(me.id);
    const page = await pageFor(place.path)({ ...place, me, signal });
    if (!signal.aborted) show(page);
    loading.abort();
  };
  let shown;
  const fail = (problem) => {
    if (shown === problem.status) return; // Drawing it again would take the focus.
    shown = problem.status;
    const back = h("a.button", { href: href(["jobs"]) }, "All jobs");
    show({ title: problem.title, content: failure(problem, !problem.mayPass && back) });
  };
  // The page before stays until this one is ready, and an outage only delays it.
  const loading = new AbortController();
  main.setAttribute("aria-busy", "true");
  poll(AbortSignal.any([signal, loading.signal]), load, () => Infinity, fail);
}

function show({ title, content }) {
  const focused = main.contains(document.activeElement) && document.activeElement.id;
  document.title = `${title} · fluxcrawl`;
  drawBar();
  main.replaceChildren(h("div.stack", content));
  main.removeAttribute("aria-busy");
  const kept = focused && byId(focused);
  if (!kept) scrollTo(0, 0);
  (kept || main.querySelector("[data-focus]") || main).focus({ preventScroll: !kept });
  // A link such as "Next" comes only with its list.
  const refocus = () => document.activeElement === main && byId(focused)?.focus();
  if (focused && !kept) document.addEventListener("loaded-part", refocus, { signal: visit.signal });
}

function drawBar() {
  const [current = "jobs"] = here().path;
  drawSections(me, current);
  patch(
    byId("account"),
    me && h("span.muted", me.name),
    key.get() && h("button.quiet", { onclick: signOut }, "Sign out"),
  );
}

function signOut() {
  key.forget();
  discardDraft();
  location.replace("./"); // A fresh page holds nothing of this client's for the next.
}

connection.addEventListener("refused", () => {
  key.forget();
  [me, wasRefused] = [null, true];
  navigate();
});
connection.addEventListener("outage", ({ detail }) => {
  patch(byId("outage"), h("p", `${detail} What you see may be out of date.`));
});
connection.addEventListener("recovery", () => patch(byId("outage")));
// A click can put another button under the pointer, as Pause follows Resume.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
byId("skip").onclick = () => main.focus();
// Back can bring a page from before a sign-out, with all that it held.
let keyWhenLeft;
addEventListener("pagehide", () => (keyWhenLeft = key.get()));
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted || keyWhenLeft === key.get()) return;
  discardDraft();
  main.replaceChildren();
  location.reload();
});
addEventListener("hashchange", navigate);
navigate();
