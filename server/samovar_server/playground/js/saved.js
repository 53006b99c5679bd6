// Saving, reopening and deleting classifiers.

import * as api from "./api.js";
import { ask, attempt, open } from "./dialogs.js";
import { $, clone, counted, list } from "./dom.js";
import { replaceClasses } from "./edits.js";
import { byClassFolder } from "./folders.js";
import { encodeSupport } from "./pictures.js";
import { changed, signature, state, supportSet } from "./state.js";
import { unzip } from "./zip.js";

const shelf = $("#open-dialog");

/** Resolves to whether the classifier was saved. */
export function askToSave() {
  return ask($("#save-dialog"), save, { text: state.saved?.name });
}

async function save(name) {
  const isTaken = async () => (await api.classifiers()).some((other) => other.name === name);
  if (name !== state.saved?.name && (await isTaken())) {
    if (!confirm(`There is already a classifier named “${name}”. Replace it?`)) return false;
  }
  const saved = { name, signature: signature() };
  await api.save(name, await encodeSupport(supportSet()));
  changed({ saved, notice: null });
  return true;
}

export function browseSaved() {
  $("#saved").replaceChildren();
  $("#none-saved").hidden = true;
  open(shelf);
  attempt(shelf, showShelf);
}

async function showShelf() {
  const classifiers = await api.classifiers();
  list($("#saved"), classifiers, createRow);
  $("#none-saved").hidden = classifiers.length > 0;
}

function createRow({ name, n_classes, n_examples }) {
  const row = clone("saved-row");
  $("b", row).textContent = name;
  $("span", row).textContent =
    `${counted(n_classes, "class", "classes")}, ${counted(n_examples, "image")}`;
  $(".open", row).onclick = () => attempt(shelf, () => reopen(name));
  $(".delete", row).ariaLabel = `Delete ${name}`;
  $(".delete", row).onclick = () => attempt(shelf, () => remove(name));
  return row;
}

async function reopen(name) {
  const archive = await api.archive(name);
  const files = await unzip(await archive.blob());
  // The archive lists the labels that could not be folder names.
  const table = files.find(({ path }) => path === "labels.json");
  const labels = new Map(table && Object.entries(JSON.parse(await table.file.text())));
  const { folders } = byClassFolder(files);
  const classes = [...folders].map(([folder, inside]) => [labels.get(folder) ?? folder, inside]);
  replaceClasses(classes, `Opened “${name}”.`);
  changed({ saved: { name, signature: signature() } });
  return true;
}

async function remove(name) {
  if (!confirm(`Delete “${name}” from the service? This cannot be undone.`)) return;
  await api.remove(name);
  if (state.saved?.name === name) changed({ saved: null, notice: null });
  await showShelf();
}
