// What a user can do to the document. Each function is one step of the history.

import { baseName, counted } from "../words.js";
import { blankDocument, classNamed, isBlank } from "./document.js";
import { newClass, newKey, placeholderClass } from "./document.js";
import { current, edit } from "./history.js";

const classWith = (key) => current().classes.find((group) => group.key === key);
const toExample = (picture) => ({ key: newKey(), picture });

function withFields(classes, key, fields) {
  return classes.map((group) => (group.key === key ? { ...group, ...fields } : group));
}

function withoutExamples(classes, unwanted) {
  return classes.map((group) => ({
    ...group,
    examples: group.examples.filter((example) => !unwanted(example)),
  }));
}

/** Add examples to a class, leaving out those that it has. A new class replaces the blank ones. */
function withExamples(classes, target, added) {
  const present = classes.find(({ key }) => key === target.key);
  const identity = ({ picture, box }) => `${picture.digest} ${box ?? ""}`;
  const alike = Map.groupBy([...(present?.examples ?? []), ...added], identity);
  const examples = [...alike.values()].map(([first]) => first);
  if (present) return withFields(classes, target.key, { examples });
  return [...classes.filter((group) => !isBlank(group)), { ...target, examples }];
}

export function addClass() {
  const { classes } = current();
  let n = classes.length + 1;
  while (classNamed(classes, `Class ${n}`)) n++;
  edit("Added a class.", { classes: [...classes, placeholderClass(n)] });
}

/** Giving a class the name of another makes them one. */
export function renameClass(key, label) {
  const group = classWith(key);
  if (!label || label === group.label) return;
  const others = current().classes.filter((other) => other !== group);
  const namesake = classNamed(others, label);
  if (namesake) {
    const description = namesake.description ?? group.description;
    const classes = withFields(others, namesake.key, { description });
    edit(`Merged “${group.label}” into “${namesake.label}”.`, {
      classes: withExamples(classes, namesake, group.examples),
    });
  } else {
    edit(`Renamed “${group.label}” to “${label}”.`, {
      classes: withFields(current().classes, key, { label, placeholder: false }),
    });
  }
}

export function describeClass(key, text) {
  const fields = { description: text || undefined, placeholder: false };
  edit(`Described “${classWith(key).label}”.`, {
    classes: withFields(current().classes, key, fields),
  });
}

export function removeClass(key) {
  const classes = current().classes.filter((group) => group.key !== key);
  edit(`Removed “${classWith(key).label}”.`, { classes });
}

/** Add [class, pictures] pairs, and queries. Returns how many were there already. */
export function addPictures(pairs, queries = []) {
  const before = current();
  let { classes } = before;
  for (const [group, pictures] of pairs) {
    classes = withExamples(classes, group, pictures.map(toExample));
  }
  const present = new Set(before.queries);
  const fresh = [...new Set(queries)].filter((picture) => !present.has(picture));
  const after = { classes, queries: [...fresh, ...before.queries] }; // the latest on top

  const size = (doc) => doc.classes.flatMap(({ examples }) => examples).length + doc.queries.length;
  const added = size(after) - size(before);
  if (added) edit(`Added ${counted(added, "image")}.`, after);
  return pairs.flatMap(([, pictures]) => pictures).length + queries.length - added;
}

export function removeExample({ key, picture }) {
  const classes = withoutExamples(current().classes, (example) => example.key === key);
  edit(`Removed ${baseName(picture.name)}.`, { classes });
}

/** Give an example another box, or another class. */
export function changeExample({ key, picture }, classKey, box) {
  const { classes } = current();
  const target = classWith(classKey);
  const changed = { key, picture, box };
  const isIt = (example) => example.key === key;
  const examples = target.examples.map((example) => (isIt(example) ? changed : example));
  edit(`Changed ${baseName(picture.name)}.`, {
    classes: target.examples.some(isIt)
      ? withFields(classes, classKey, { examples })
      : withExamples(withoutExamples(classes, isIt), target, [changed]),
  });
}

/** Make a query an example of this label, and of no other. */
export function teach(picture, label) {
  const { classes } = current();
  const target = classNamed(classes, label) ?? newClass(label);
  const isIt = (example) => example.picture === picture;
  const earlier = classes.flatMap(({ examples }) => examples.filter(isIt));
  const added = earlier.length ? earlier : [toExample(picture)];
  edit(`Taught ${baseName(picture.name)} as “${target.label}”.`, {
    classes: withExamples(withoutExamples(classes, isIt), target, added),
  });
}

export function takeBack(picture) {
  const classes = withoutExamples(current().classes, (example) => example.picture === picture);
  edit(`Took back ${baseName(picture.name)}.`, { classes });
}

export function removeQuery(picture) {
  const queries = current().queries.filter((other) => other !== picture);
  edit(`Removed ${baseName(picture.name)}.`, { queries });
}

export function clearQueries() {
  edit(`Removed ${counted(current().queries.length, "image")}.`, { queries: [] });
}

export function startOver() {
  edit("Started a new classifier.", blankDocument());
}

/** Put a saved classifier in the place of the classes. The queries stay. */
export function openSaved(saved, options) {
  edit(`Opened “${saved.name}”.`, { key: newKey(), classes: saved.classes, options, saved });
}
