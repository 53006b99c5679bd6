// Labels and file names as names that any file system takes, even one that ignores case.

import { isClutter } from "../files/folders.js";

const UNSAFE = /[\x00-\x1f\x7f/\\:*?"<>|]|^[ .]|[ .]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))/gi;
const MOST_BYTES = 200;

/** A function that names the items of one folder, no two alike and none as in `reserved`. */
export function namer(reserved = []) {
  const taken = new Set(reserved);
  const numbers = new Map(); // the last one given to each name
  return (text, suffix = "") => {
    const stem = safe(text);
    const first = `${stem}${suffix}`;
    let name = first;
    while (taken.has(name.toLowerCase())) {
      numbers.set(first, (numbers.get(first) ?? 1) + 1);
      name = `${stem} (${numbers.get(first)})${suffix}`;
    }
    taken.add(name.toLowerCase());
    return name;
  };
}

function safe(text) {
  const whole = text.normalize("NFC");
  const { read } = new TextEncoder().encodeInto(whole, new Uint8Array(MOST_BYTES));
  const name = whole.slice(0, read).replace(UNSAFE, "_");
  return isClutter(name) || !name ? `_${name}` : name;
}
