// The left column: a card for each class.

import { takePictures } from "./camera.js";
import { $, clone, counted, element, list, setText, showPicture } from "./dom.js";
import * as edits from "./edits.js";
import { acceptFiles, pick } from "./files.js";
import { byClassFolder } from "./folders.js";
import { isBlank, signature, state } from "./state.js";

acceptFiles($("#support"), edits.addClassFolders);
$("#add-folder").onclick = () => pick(edits.addClassFolders, { webkitdirectory: "" });
$("#add-class").onclick = () => {
  edits.addClass();
  showClasses();
  $("#classes > :last-child .name").focus();
};

export function showClasses() {
  const warnings = state.diagnosis?.signature === signature() ? state.diagnosis.warnings : [];
  list($("#classes"), state.classes, createCard, (card, group) => update(card, group, warnings));
}

function createCard(group) {
  const card = clone("class-card");
  const add = (files) => edits.addExamples(group, files);
  acceptFiles(card, (files) => {
    // Cards fill most of the column, so folders that are meant as classes land on them too.
    const { size } = byClassFolder(files).folders;
    if (size > 1 || (size && isBlank(group))) edits.addClassFolders(files);
    else add(files);
  });
  $(".pick", card).onclick = () => pick(add);
  $(".camera", card).onclick = () => takePictures(`Examples of “${group.label}”`, add);
  $(".remove", card).onclick = () => edits.removeClass(group);

  const name = $(".name", card);
  name.value = group.label;
  name.onfocus = () => name.select();
  name.onchange = () => {
    name.value = name.value.trim().normalize("NFC") || group.label;
    edits.renameClass(group, name.value);
  };
  return card;
}

function update(card, group, warnings) {
  const { label, examples } = group;
  const warned = warnings.filter(({ pictures }) => pictures.some((p) => examples.includes(p)));
  card.ariaLabel = label;
  if (state.info) $(".name", card).maxLength = state.info.limits.max_label_length;
  setText($(".count", card), examples.length ? counted(examples.length, "image") : "");

  list($(".examples", card), examples, (picture) => createTile(group, picture), (tile, picture) => {
    showPicture($(".picture", tile), picture);
    tile.classList.toggle("failed", Boolean(picture.error));
    tile.classList.toggle("warned", warned.some(({ pictures }) => pictures.includes(picture)));
  });

  const notes = new Map([
    ...examples.filter((p) => p.error).map((p) => [`${p.name}: ${p.error}`, "error"]),
    ...warned.map(({ message }) => [message, "warning"]),
  ]);
  if (state.classes.some((other) => other !== group && other.label === label)) {
    notes.set("Another class has this name, so the two count as one.", "warning");
  }
  list($(".notes", card), [...notes.keys()], (text) =>
    element("p", { className: `note ${notes.get(text)}`, textContent: text }),
  );
}

function createTile(group, picture) {
  const tile = clone("example-tile");
  tile.title = picture.name;
  $("button", tile).ariaLabel = `Remove ${picture.name}`;
  $("button", tile).onclick = () => edits.removeExample(group, picture);
  return tile;
}
