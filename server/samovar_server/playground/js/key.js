// The service's key, asked for when it is needed and kept for the life of the tab.

import { ask } from "./dialogs.js";
import { $ } from "./dom.js";

const STORED_AS = "samovar-key";
let asking = null;

export const hasKey = () => sessionStorage.getItem(STORED_AS) !== null;

export function authorization() {
  if (!hasKey()) return {};
  const bytes = new TextEncoder().encode(sessionStorage.getItem(STORED_AS)); // headers hold bytes
  return { Authorization: `Bearer ${String.fromCharCode(...bytes)}` };
}

/** Requests that are refused together share one prompt. Resolves to false if it is cancelled. */
export function askForKey() {
  const problem = hasKey() ? "The service did not accept that key." : "";
  const keep = (key) => {
    sessionStorage.setItem(STORED_AS, key);
    return true;
  };
  asking ??= ask($("#key-dialog"), keep, { problem }).finally(() => (asking = null));
  return asking;
}
