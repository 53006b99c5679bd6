// Calls to the service. Paths are relative, so the page also works behind a proxy's prefix.

import { askForKey, authorization } from "../dialogs/key.js";

const RETRIES = 3;

/** The service's refusal, from its problem+json. */
export class Problem extends Error {
  constructor({ detail, code, pointer = "" }) {
    const message = pointer ? detail.replace(`${pointer}: `, "") : detail;
    super(message[0].toUpperCase() + message.slice(1));
    Object.assign(this, { code, pointer });
  }
}

/** `options` are those of fetch, and `json` for a body. */
export async function call(method, path, options = {}, retries = RETRIES) {
  const { json, signal, body = json && JSON.stringify(json) } = options;
  const type = json && { "Content-Type": "application/json" };
  const headers = { ...authorization(), ...type, ...options.headers };
  const request = { method, headers, body, signal, cache: "no-store" };
  const response = await fetch(path, request).catch(() => {
    signal?.throwIfAborted();
    throw new Error("The service cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 503 && retries) {
    await new Promise((resume) => setTimeout(resume, 1000));
    return call(method, path, options, retries - 1);
  }
  const problem = await problemOf(response);
  const needsKey = response.status === 401 || problem.code === "forbidden_key";
  if (needsKey && (await askForKey(response.status))) return call(method, path, options);
  throw response.status === 401 ? new Error("This service needs a key.") : problem;
}

async function problemOf(response) {
  return response.headers.get("Content-Type") === "application/problem+json"
    ? new Problem(await response.json())
    : new Error(`The service, or a proxy before it, answered with status ${response.status}.`);
}

export const json = async (...request) => (await call(...request)).json();
export const blob = async (...request) => (await call(...request)).blob();

export const classifierPath = (name) => `classifiers/${encodeURIComponent(name)}`;

/** A reply whose list `field` comes in pages, with that list whole. */
export async function paged(path, field, { query = {}, signal } = {}) {
  const page = await json("GET", `${path}?${new URLSearchParams(query)}`, { signal });
  if (!page.next) return page;
  const rest = await paged(path, field, { query: { ...query, after: page.next }, signal });
  return { ...page, [field]: [...page[field], ...rest[field]] };
}
