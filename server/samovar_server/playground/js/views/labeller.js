// Above the pile: the image to label next, and a button and a key for each class.

import { isBlank } from "../document/document.js";
import { teach } from "../document/edits.js";
import { current } from "../document/history.js";
import { answers } from "../service/answers.js";
import { choose, nextToLabel, queueOf, skip, unlabelled } from "../service/suggestions.js";
import { percent } from "../words.js";
import { $, clone, element, list, setText } from "./dom.js";
import { showPicture } from "./picture.js";

const COMING = 6; // thumbnails of the images after this one

const panel = $("#labeller");
const field = $("input", panel);
let shown; // the picture on screen: a key must label no other

function label(text) {
  if (!shown) return;
  teach(shown, text);
  choose(null);
}

$("form", panel).onsubmit = (event) => {
  event.preventDefault();
  if (!shown) return;
  label(field.value.trim().normalize("NFC"));
  field.value = "";
  panel.focus({ preventScroll: true }); // so that digits are keys again
};
field.onkeydown = ({ key }) => {
  if (key === "Escape") panel.focus();
};
$("#skip").onclick = () => shown && skip(shown);

addEventListener("keydown", (event) => {
  const { key, target, repeat, ctrlKey, metaKey, altKey } = event;
  const isForPage = !target.matches("input[type=text], textarea") && !$("dialog[open]");
  if (panel.hidden || !isForPage || repeat || ctrlKey || metaKey || altKey) return;
  const controls = [...panel.querySelectorAll("[aria-keyshortcuts]")];
  const control = controls.find(({ ariaKeyShortcuts }) => ariaKeyShortcuts === key.toUpperCase());
  if (!control) return;
  event.preventDefault();
  if (control === field) field.focus();
  else control.click();
});

export function showLabeller() {
  const doc = current();
  shown = nextToLabel(doc);
  panel.ariaBusy = String(!shown && unlabelled(doc).length > 0);
  setText($("h3", panel), shown ? "What is this?" : waitingFor(doc));
  setText($(".file", panel), shown ? caption(shown) : "");
  $(".stage", panel).classList.toggle("vacant", !shown);
  if (shown) showPicture($(".stage", panel), shown, { whole: true });
  for (const button of panel.querySelectorAll("form button")) button.ariaDisabled = String(!shown);

  const classes = doc.classes.filter((group) => !isBlank(group));
  list($(".keys", panel), classes, {
    key: ({ key }) => key,
    create: () => clone("label-key"),
    update(button, group) {
      const place = classes.indexOf(group);
      const digit = place < 10 ? String((place + 1) % 10) : "";
      button.ariaKeyShortcuts = digit || null;
      button.ariaDisabled = String(!shown);
      button.onclick = () => label(group.label);
      setText($("kbd", button), digit);
      setText($("span", button), group.label);
    },
  });
  list($(".coming", panel), queueOf(doc).filter((other) => other !== shown).slice(0, COMING), {
    create: () => element("span", { className: "picture" }),
    update: (node, picture) => showPicture(node, picture),
  });
}

function waitingFor(doc) {
  return unlabelled(doc).length ? "Choosing what to label…" : "There is nothing left to label.";
}

function caption(picture) {
  const { prediction, classKeys } = answers.get(picture) ?? {};
  const group = current().classes.find(({ key }) => key === classKeys?.get(prediction.label));
  if (!group || prediction.unknown || classKeys.size < 2) return picture.name;
  return `${picture.name} · its guess is ${group.label} (${percent(prediction.confidence)})`;
}
