// What a user can do to the classes and the queries.

import { counted } from "./dom.js";
import { byClassFolder } from "./folders.js";
import { toPicture } from "./pictures.js";
import { blankClasses, edit, isBlank, notify, state, supportSet } from "./state.js";

const without = (items, item) => items.filter((other) => other !== item);

/** The class of this label, made if need be. A new one takes the place of the blank ones. */
function classNamed(label) {
  let group = state.classes.find((other) => other.label === label);
  if (!group) {
    group = { label, examples: [] };
    state.classes = [...state.classes.filter((other) => !isBlank(other)), group];
  }
  return group;
}

/** Whether these files may join so many others; if not, the user is told why. */
function admits(files, present) {
  const limit = state.info?.limits.max_images ?? Infinity;
  const total = present + files.length;
  if (!files.length) notify("There are no images in that.");
  if (total > limit) {
    notify(`That makes ${counted(total, "image")}, but the limit is ${limit} (max_images).`);
  }
  return files.length > 0 && total <= limit;
}

export function addClass() {
  const taken = new Set(state.classes.map(({ label }) => label));
  let n = state.classes.length + 1;
  while (taken.has(`Class ${n}`)) n++;
  edit(() => (state.classes = [...state.classes, { label: `Class ${n}`, examples: [] }]));
}

export function renameClass(group, label) {
  edit(() => (group.label = label));
}

export function removeClass(group) {
  edit(() => (state.classes = without(state.classes, group)), `Removed “${group.label}”.`);
}

export function addExamples(group, files) {
  if (!admits(files, supportSet().length)) return;
  edit(() => (group.examples = [...group.examples, ...files.map(toPicture)]));
}

export function addClassFolders(files) {
  if (!admits(files, supportSet().length)) return;
  const { folders, loose } = byClassFolder(files);
  if (!folders.size) return notify("Drop images on a class, or drop a folder of class folders.");
  edit(() => {
    for (const [label, inside] of folders) {
      const group = classNamed(label);
      group.examples = [...group.examples, ...inside.map(toPicture)];
    }
  });
  if (loose.length) notify(`Left out ${counted(loose.length, "image")} outside the class folders.`);
}

export function removeExample(group, picture) {
  edit(() => (group.examples = without(group.examples, picture)), `Removed ${picture.name}.`);
}

export function addQueries(files) {
  if (!admits(files, state.queries.length)) return;
  edit(() => (state.queries = [...files.map(toPicture), ...state.queries])); // the latest on top
}

export function removeQuery(picture) {
  edit(() => (state.queries = without(state.queries, picture)), `Removed ${picture.name}.`);
}

export function clearQueries() {
  edit(() => (state.queries = []), `Removed ${counted(state.queries.length, "image")}.`);
}

/** Make a query an example of this label and no other; or, with null, of none. */
export function teach(picture, label) {
  edit(() => {
    const target = label === null ? null : classNamed(label);
    for (const group of state.classes) group.examples = without(group.examples, picture);
    if (target) target.examples = [...target.examples, picture];
  });
}

/** Put other classes, given as [label, files] pairs, in the place of the present ones. */
export function replaceClasses(pairs, description) {
  const classes = pairs.map(([label, files]) => ({ label, examples: files.map(toPicture) }));
  edit(() => (state.classes = classes), description);
}

export function startOver() {
  const blank = { classes: blankClasses(), queries: [], saved: null };
  edit(() => Object.assign(state, blank), "Started a new classifier.");
}
