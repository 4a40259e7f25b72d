// A job's definition and seeds.

import { get } from "../../api.js";
import { h } from "../../dom.js";
import { count, moment } from "../../format.js";
import { codeBlock } from "../../parts/code.js";
import { card, facts, pager, table } from "../../parts/layout.js";
import { live } from "../../parts/live.js";
import { empty } from "../../parts/notices.js";
import { ownerOf } from "../../parts/values.js";
import { toYaml } from "../../parts/yaml.js";
import { changeLimits, changeRules } from "./changes.js";
import { seedLine } from "./definition.js";
import { storyLink } from "./story.js";

const PAGE_SIZE = 25;
const KINDS = { seeds: "Page", seed_lists: "List of seeds", sitemaps: "Sitemap" };

export function settingsTab({ job, at, query: { cursor }, signal }) {
  const definition = async () => {
    const { name, submitted } = await get(at, {}, signal);
    return codeBlock("Definition, without secrets", toYaml({ name, ...submitted }));
  };
  const about = () =>
    facts([
      ["Id", h("span.mono", job.id)],
      ["Owner", ownerOf(job)],
      ["Started", moment(job.created_at)],
      ["Ended", job.ended_at && moment(job.ended_at)],
      ["Seeds", job.seed_count > 0 && count(job.seed_count)],
    ]);
  const columns = [
    [
      "URL",
      (seed) => [
        storyLink(job, seed.url),
        h("span.sub", seedLine(seed).split("\t").slice(1).join(", ")),
      ],
      "free",
    ],
    ["Kind", (seed) => KINDS[seed.field], "muted"],
  ];
  const seeds = async () => {
    const { items, next } = await get(`${at}/seeds`, { cursor, limit: PAGE_SIZE }, signal);
    if (!items.length) return empty("Not known", "The version that made this job kept no seeds.");
    return [table(columns, items, (_, index) => index), pager(next)];
  };
  return [
    h(
      "div.row",
      h("button", { onclick: () => changeLimits(job) }, "Change limits and scope"),
      h("button", { onclick: () => changeRules(job) }, "Change filters and extractors"),
    ),
    h(
      "div.columns",
      h("div.stack", live(signal, definition), card("Seeds", null, live(signal, seeds))),
      card("About", null, h("div.padded", live(signal, about))),
    ),
  ];
}
