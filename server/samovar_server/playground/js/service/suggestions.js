// Which images of a pile to label. The queue is derived from the document, so an image whose
// label is undone returns to its place.

import { examplesOf, isReadable } from "../document/document.js";
import { changedNow } from "../state.js";

let suggested = []; // every query that the service has suggested, in order
const skipped = new WeakSet();
let chosen = null; // a picture that the user wants to label first

/** The queries that a label is still wanted for. */
export function unlabelled(doc) {
  const taught = new Set(examplesOf(doc.classes).map(({ picture }) => picture.digest));
  return doc.queries.filter((p) => isReadable(p) && !taught.has(p.digest) && !skipped.has(p));
}

export function enqueue(doc, pictures) {
  const queries = new Set(doc.queries);
  suggested = [...suggested.filter((picture) => queries.has(picture)), ...pictures];
}

/** The suggestions that are left. */
export function queueOf(doc) {
  const wanted = new Set(unlabelled(doc));
  return suggested.filter((picture) => wanted.has(picture));
}

export function nextToLabel(doc) {
  return doc.queries.includes(chosen) ? chosen : queueOf(doc)[0];
}

export function choose(picture) {
  chosen = picture;
  changedNow();
}

export function skip(picture) {
  if (picture !== chosen) skipped.add(picture);
  choose(null);
}
