// Save, under the classifier's own name or a new one.

import { wasCancelled } from "../chores.js";
import { current } from "../document/history.js";
import { lookForChanges } from "../service/saved.js";
import { save } from "../service/saving.js";
import { notify } from "../state.js";
import { $ } from "../views/dom.js";
import { ask } from "./dialog.js";

export function askToSave() {
  ask($("#save-dialog"), saveAs, { text: current().saved?.name });
}

async function saveAs(name, signal) {
  const mayReplace = () => confirm(`There is already a classifier named “${name}”. Replace it?`);
  try {
    return await save(name, mayReplace, signal);
  } catch (error) {
    if (wasCancelled(error)) {
      notify("Saving was cancelled.");
      lookForChanges(); // the service may have finished just before
    }
    throw error;
  }
}
