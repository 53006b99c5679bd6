// Teaching a query by typing its class.

import { teach } from "../document/edits.js";
import { $ } from "../views/dom.js";
import { ask } from "./dialog.js";

export function askForLabel(picture) {
  ask($("#label-dialog"), (label) => {
    teach(picture, label.normalize("NFC"));
    return true;
  });
}
