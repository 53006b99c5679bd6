// Save, under the classifier's own name or a new one.

import { current } from "../document/history.js";
import { save } from "../service/saving.js";
import { $ } from "../views/dom.js";
import { ask } from "./dialog.js";

export function askToSave() {
  ask($("#save-dialog"), saveUnder, { text: current().saved?.name });
}

function saveUnder(name, signal) {
  const mayReplace = () => confirm(`There is already a classifier named “${name}”. Replace it?`);
  return save(name, mayReplace, signal);
}
