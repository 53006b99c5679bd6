// The curl and Python that do what the page does. They call the saved classifier, since a page
// cannot know where its files lie, and a picture from the camera has no file at all.

import { classifierPath } from "./api.js";
import { open } from "./dialogs.js";
import { $ } from "./dom.js";
import { hasKey } from "./key.js";
import { askToSave } from "./saved.js";
import { isSaved, state } from "./state.js";

const SERVICE = new URL(".", location).href;

const forShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const forPython = JSON.stringify;

function curl(name) {
  return [
    `curl ${forShell(`${SERVICE}${classifierPath(name)}/predict`)}`,
    ...(hasKey() ? ['-H "Authorization: Bearer $SAMOVAR_API_KEY"'] : []),
    "-F query=@photo.jpg",
  ].join(" \\\n  ");
}

function python(name) {
  return `from samovar_client import SamovarClient

with SamovarClient(${forPython(SERVICE.slice(0, -1))}) as client:
    result = client.classifier(${forPython(name)}).classify(["photo.jpg"])

for prediction in result.predictions:
    print(prediction.label, prediction.confidence, prediction.unknown)`;
}

export async function showCode() {
  if (!isSaved() && !(await askToSave())) return;
  fill($("#curl"), curl(state.saved.name));
  fill($("#python"), python(state.saved.name));
  $("#code-key").hidden = !hasKey();
  open($("#code-dialog"));
}

function fill(figure, code) {
  const button = $("button", figure);
  $("pre", figure).textContent = code;
  button.textContent = "Copy";
  button.onclick = () => {
    getSelection().selectAllChildren($("pre", figure));
    // Unlike navigator.clipboard, this also works over plain HTTP.
    if (document.execCommand("copy")) button.textContent = "Copied";
  };
}
