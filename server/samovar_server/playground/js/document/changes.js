// How the document differs from the classifier that the service has.

import { examplesOf, usableClasses } from "./document.js";

export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

export const classList = (classes) =>
  classes.map(({ label, description }) => ({ label, description }));

export function thresholdsOf(classes) {
  const limited = classes.filter(({ threshold }) => threshold !== undefined);
  return Object.fromEntries(limited.map(({ label, threshold }) => [label, threshold]));
}

/** The API's changes, with only the fields that are needed; `support` is not yet encoded. */
export function changesOf(doc) {
  const { saved } = doc;
  const classes = usableClasses(doc);
  const gone = new Map(examplesOf(saved.classes).map((example) => [example.key, example]));
  const [support, update] = [[], []];
  for (const example of examplesOf(classes)) {
    const { key, label, box } = example;
    const old = gone.get(key);
    gone.delete(key);
    if (!old) support.push(example);
    else if (!same(old.box, box)) update.push({ id: saved.ids[key], label, box: box ?? null });
    else if (old.label !== label) update.push({ id: saved.ids[key], label });
  }
  const remove = [...gone.keys()].map((key) => saved.ids[key]);
  const differs = (part) => !same(part(classes), part(saved.classes));
  // With any change the classes are listed, since the service otherwise orders them by example.
  const isChanged = support.length || update.length || remove.length || differs(classList);
  return {
    ...(support.length && { support }),
    ...(update.length && { update }),
    ...(remove.length && { remove }),
    ...(isChanged && { classes: classList(classes) }),
    ...(differs(thresholdsOf) && { thresholds: thresholdsOf(classes) }),
  };
}

/** Whether the classes hold anything that the service does not. */
export function hasUnsavedWork(doc) {
  return (doc.saved ? Object.keys(changesOf(doc)) : usableClasses(doc)).length > 0;
}
