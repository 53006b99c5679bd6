// One query, large, with its evidence.

import { answers } from "../service/answers.js";
import { $ } from "../views/dom.js";
import { showEvidence, showPicture } from "../views/picture.js";
import { open } from "./dialog.js";

const dialog = $("#query-dialog");

export function enlarge(picture) {
  $("h2", dialog).textContent = picture.name;
  showPicture($(".picture", dialog), picture, { whole: true });
  showEvidence($(".picture", dialog), answers.get(picture)?.prediction.evidence);
  open(dialog);
}
