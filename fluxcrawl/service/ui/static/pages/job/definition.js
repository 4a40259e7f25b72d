// A job's definition and seeds, written as a new job takes them.

import { call } from "../../api.js";
import { MASK } from "../../parts/secrets.js";
import { toYaml } from "../../parts/yaml.js";

const MOST_IN_TEXT = 200;
const LARGEST_PAGE = 500;

export const seedLine = ({ url, metadata }) =>
  [
    url,
    ...Object.entries(metadata).flatMap(([key, values]) =>
      values.map((value) => `${key}=${value}`),
    ),
  ].join("\t");

/** Gives the job's `yaml`, and a `file` for its seeds if they are many. */
export async function copyOf(job) {
  const all = [];
  let cursor;
  do {
    const query = { cursor, limit: LARGEST_PAGE };
    const { items, next } = await call("GET", `/jobs/${job.id}/seeds`, { query });
    all.push(...items);
    cursor = next;
  } while (cursor);
  const sources = {};
  for (const seed of all) (sources[seed.field] ??= []).push(seedLine(seed));
  let file;
  if (sources.seeds?.length > MOST_IN_TEXT) {
    file = new File([sources.seeds.filter((line) => !line.includes(MASK)).join("\n")], "seeds.txt");
    sources.seeds = sources.seeds.filter((line) => line.includes(MASK));
  }
  // A masked secret must not be sent to a site as if it were the real one.
  const lines = toYaml({ name: job.name, seeds: [], ...job.submitted, ...sources }).split("\n");
  const withheld = (line) => `${line.replace(/^ */, "$&# ")}  # Give this secret again.`;
  return {
    yaml: lines.map((line) => (line.includes(MASK) ? withheld(line) : line)).join("\n"),
    file,
  };
}
