// The history of the open classifier, and going back in it.

import { current } from "../document/history.js";
import * as api from "../service/api.js";
import * as saved from "../service/saved.js";
import { ifMatch } from "../service/saving.js";
import { notify } from "../state.js";
import { $, clone } from "../views/dom.js";
import { sizeInWords, when } from "../words.js";
import { attempt, mayLeaveWork, open } from "./dialog.js";

const dialog = $("#revisions-dialog");

export function showRevisions() {
  const { name } = current().saved;
  $("h2", dialog).textContent = `History of “${name}”`;
  $("ul", dialog).replaceChildren();
  open(dialog);
  attempt(dialog, async (signal) => {
    const path = `${api.classifierPath(name)}/revisions`;
    const { revisions } = await api.paged(path, "revisions", { signal });
    const latest = revisions[0].revision;
    $("ul", dialog).replaceChildren(...revisions.map((revision) => row(name, revision, latest)));
  });
}

function row(name, { revision, created, n_classes, n_examples, change }, latest) {
  const item = clone("revision-row");
  $("b", item).textContent = `Revision ${revision}`;
  $(".change", item).textContent = change.summary;
  $(".muted", item).textContent = `${when(created)} · ${sizeInWords(n_classes, n_examples)}`;
  $(revision === latest ? "button" : ".verdict", item).hidden = true;
  $("button", item).ariaLabel = `Restore revision ${revision}`;
  $("button", item).onclick = () =>
    attempt(dialog, async (signal) => {
      if (!mayLeaveWork()) return false;
      const path = `${api.classifierPath(name)}/revisions/${revision}/restore`;
      await api.call("POST", path, { headers: ifMatch(latest), signal });
      await saved.open(name, signal);
      notify(`Restored revision ${revision} of “${name}”.`);
      return true;
    });
  return item;
}
