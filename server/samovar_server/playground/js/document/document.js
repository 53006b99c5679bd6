// The document is the user's work. It is never altered: an edit makes a new one.
//
//   document  { key, classes, queries: [picture], options, saved }
//   class     { key, label, description, threshold, placeholder, examples }
//   example   { key, picture, box }
//   saved     null, or the service's copy as last seen: { name, revision, classes, ids }
//
// A key stays the same through edits. `ids` maps an example's key to its id in the service.
// A query that has been taught is the picture of an example too.

import { faults } from "../files/pictures.js";

// Unlike randomUUID, this also works over plain HTTP.
export const newKey = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

export const newClass = (label) => ({ key: newKey(), label, examples: [] });
export const placeholderClass = (n) => ({ ...newClass(`Class ${n}`), placeholder: true });

export function blankDocument() {
  const classes = [1, 2].map(placeholderClass);
  return { key: newKey(), classes, queries: [], options: {}, saved: null };
}

/** Whether a class is still as the page made it. */
export const isBlank = ({ placeholder, examples }) => Boolean(placeholder) && !examples.length;

export const isEmpty = (doc) => doc.classes.every(isBlank) && !doc.queries.length && !doc.saved;

export const isReadable = (picture) => !faults.has(picture);

/** The classes as the service gets them: without blank ones, and without unreadable files. */
export function usableClasses({ classes }) {
  const readable = ({ picture }) => isReadable(picture);
  return classes
    .map((group) => ({ ...group, examples: group.examples.filter(readable) }))
    .filter((group) => !isBlank(group));
}

/** Every example of these classes, each with its class's label and key. */
export function examplesOf(classes) {
  return classes.flatMap(({ key, label, examples }) =>
    examples.map((example) => ({ ...example, label, classKey: key })),
  );
}

/** The class that someone means by this label: "Teapot" is "teapot", unless there are both. */
export function classNamed(classes, label) {
  const folded = (text) => text.normalize("NFC").toLowerCase();
  return (
    classes.find((group) => group.label === label) ??
    classes.find((group) => folded(group.label) === folded(label))
  );
}
