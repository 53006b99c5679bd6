// Open: the service's classifiers, and the unsaved work that other tabs have left in this browser.

import { deleteDraft } from "../document/draft-store.js";
import { adoptDraft, otherDrafts } from "../document/drafts.js";
import { current } from "../document/history.js";
import * as api from "../service/api.js";
import * as saved from "../service/saved.js";
import { $, clone } from "../views/dom.js";
import { counted, listed, sizeInWords, when } from "../words.js";
import { attempt, mayLeaveWork, open } from "./dialog.js";

const dialog = $("#open-dialog");

export function browse() {
  $("#saved").replaceChildren();
  $("#none-saved").hidden = $("#drafts").hidden = true;
  open(dialog);
  attempt(dialog, showLists);
}

async function showLists(signal) {
  const drafts = await otherDrafts();
  $("#drafts ul").replaceChildren(...drafts.map(draftRow));
  $("#drafts").hidden = !drafts.length;
  const { classifiers } = await api.paged("classifiers", "classifiers", { signal });
  $("#saved").replaceChildren(...classifiers.map(savedRow));
  $("#none-saved").hidden = classifiers.length > 0;
}

function savedRow({ name, n_classes, n_examples }) {
  return row(name, sizeInWords(n_classes, n_examples), {
    load: (signal) => saved.open(name, signal),
    question: `Delete “${name}” and its history from the service? This cannot be undone.`,
    async remove(signal) {
      await api.call("DELETE", api.classifierPath(name), { signal });
      if (current().saved?.name === name) saved.detach(current());
    },
  });
}

function draftRow(draft) {
  const title = draft.name ?? listed(draft.labels);
  return row(title, `${counted(draft.nImages, "image")}, ${when(draft.time)}`, {
    load: () => adoptDraft(draft),
    question: `Delete the unsaved work on “${title}”? This cannot be undone.`,
    remove: () => deleteDraft(draft.key),
  });
}

function row(title, detail, { load, question, remove }) {
  const item = clone("saved-row");
  $("b", item).textContent = title;
  $("span", item).textContent = detail;
  $(".open", item).onclick = () =>
    attempt(dialog, async (signal) => {
      if (!mayLeaveWork()) return false;
      await load(signal);
      return true;
    });
  $(".delete", item).ariaLabel = `Delete ${title}`;
  $(".delete", item).onclick = () =>
    attempt(dialog, async (signal) => {
      if (!confirm(question)) return;
      await remove(signal);
      $(".close", dialog).focus();
      await showLists(signal);
    });
  return item;
}
