// The service's public routes. Paths are relative, so the page also works behind a proxy's prefix.

import { askForKey, authorization } from "./key.js";

const RETRIES = 3;

/** The service's refusal, from its problem+json. */
class Problem extends Error {
  constructor({ detail, code, pointer = "" }) {
    const message = pointer ? detail.replace(`${pointer}: `, "") : detail;
    super(message[0].toUpperCase() + message.slice(1));
    Object.assign(this, { code, pointer });
  }
}

async function call(method, path, { json, signal } = {}, retries = RETRIES) {
  const headers = { ...authorization(), ...(json && { "Content-Type": "application/json" }) };
  const body = json && JSON.stringify(json);
  const response = await fetch(path, { method, headers, body, signal }).catch(() => {
    throw new Error("The service cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401 && (await askForKey())) return call(method, path, { json, signal });
  if (response.status === 503 && retries) {
    await new Promise((resume) => setTimeout(resume, 1000));
    return call(method, path, { json, signal }, retries - 1);
  }
  if (response.status === 401) throw new Error("This service needs a key.");
  if (response.headers.get("Content-Type") === "application/problem+json") {
    throw new Problem(await response.json());
  }
  throw new Error(`The service, or a proxy before it, answered with status ${response.status}.`);
}

const read = async (...request) => (await call(...request)).json();

export const classifierPath = (name) => `classifiers/${encodeURIComponent(name)}`;

export const info = () => read("GET", "info");
export const predict = (json, signal) => read("POST", "episodes/predict", { json, signal });
export const archive = (name) => call("GET", `${classifierPath(name)}/archive`);
export const save = (name, support) => call("PUT", classifierPath(name), { json: { support } });
export const remove = (name) => call("DELETE", classifierPath(name));

export async function classifiers(after = "") {
  const page = await read("GET", `classifiers?${new URLSearchParams({ after })}`);
  return [...page.classifiers, ...(page.next === null ? [] : await classifiers(page.next))];
}
