// Calls the REST API with the tab's key.

import { setClock } from "./clock.js";

const STORED_KEY = "fluxcrawl.key";
const PATIENCE_MS = 30_000;

/** Tells of "refused" (the key no longer works), "outage" (with a reason) and "recovery". */
export const connection = new EventTarget();

export const key = {
  get: () => sessionStorage.getItem(STORED_KEY),
  set: (text) => sessionStorage.setItem(STORED_KEY, text),
  forget: () => sessionStorage.removeItem(STORED_KEY),
};

/** An RFC 9457 problem. Its status is 0 if there was no answer. */
export class Problem extends Error {
  constructor({ status, title, detail, errors = [], error_count: total = 0 }, retryAfterS = 0) {
    super(detail);
    Object.assign(this, { status, title, errors, retryAfterS });
    /** How many more errors there are than `errors` has. */
    this.unlisted = Math.max(total - errors.length, 0);
  }

  get mayPass() {
    return [0, 429, 502, 503, 504].includes(this.status);
  }
}

export function get(path, query, signal) {
  return call("GET", path, {
    query,
    signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]),
  });
}

/**
 * The answer's JSON, or its bytes `asBlob`. Give `json`, or a `body` and its `type`; `bearer` tries another key.
 * Without a `signal` it waits for as long as it takes, since a change may still take effect.
 */
export async function call(method, path, options = {}) {
  const { query, json, signal, bearer, idempotencyKey, asBlob } = options;
  const { body, type } = json ? { body: JSON.stringify(json), type: "application/json" } : options;
  const headers = { Authorization: `Bearer ${bearer ?? key.get()}` };
  if (type) headers["Content-Type"] = type;
  if (idempotencyKey) headers["Idempotency-Key"] = idempotencyKey;
  let response, content;
  try {
    response = await fetch(`api/v1${path}${queryString(query)}`, { method, headers, body, signal });
    setClock(response.headers.get("Date"));
    content = await (asBlob && response.ok ? response.blob() : response.text());
  } catch {
    if (signal?.reason?.name === "AbortError") throw signal.reason;
    const detail = "The service does not answer.";
    throw reported(new Problem({ status: 0, title: "No connection", detail }));
  }
  if (response.ok) {
    connection.dispatchEvent(new Event("recovery"));
    return asBlob ? content : JSON.parse(content || "null");
  }
  if (response.status === 401 && !bearer) connection.dispatchEvent(new Event("refused"));
  const problem = problemOf(response, content);
  if (!problem.mayPass) connection.dispatchEvent(new Event("recovery"));
  throw method === "GET" && !bearer ? reported(problem) : problem;
}

// `crypto.randomUUID` needs HTTPS.
export const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

const unanswered = new Map();

/** Posts a call that creates something. If it got no answer, the same call makes no second one. */
export async function create(path, json) {
  const name = JSON.stringify([path, json]);
  if (!unanswered.has(name)) unanswered.set(name, randomKey());
  try {
    const made = await call("POST", path, { json, idempotencyKey: unanswered.get(name) });
    unanswered.delete(name);
    return made;
  } catch (problem) {
    if (!problem.mayPass) unanswered.delete(name);
    throw problem;
  }
}

export function queryString(query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

function problemOf({ status, headers }, text) {
  const retryAfterS = Number(headers.get("Retry-After")) || 0;
  if (headers.get("Content-Type")?.startsWith("application/problem+json")) {
    return new Problem(JSON.parse(text), retryAfterS);
  }
  const detail = `Something between you and the service answered with HTTP ${status}.`;
  return new Problem({ status, title: "No connection", detail }, retryAfterS);
}

function reported(problem) {
  if (problem.mayPass) {
    connection.dispatchEvent(new CustomEvent("outage", { detail: problem.message }));
  }
  return problem;
}
