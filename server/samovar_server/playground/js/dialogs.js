// What every dialog does: open, show why an action failed, and close.

import { $ } from "./dom.js";

export function open(dialog, problem = "") {
  complain(dialog, problem);
  for (const button of dialog.querySelectorAll(".close")) button.onclick = () => dialog.close();
  dialog.showModal();
  return new Promise((closed) => dialog.addEventListener("close", closed, { once: true }));
}

/** Run an action of an open dialog, one at a time. The dialog closes if the action returns true. */
export async function attempt(dialog, action) {
  if (dialog.ariaBusy) return;
  dialog.ariaBusy = "true";
  complain(dialog, "");
  try {
    if (await action()) dialog.close("done");
  } catch (error) {
    complain(dialog, error.message);
  } finally {
    dialog.ariaBusy = null;
  }
}

/** Show a dialog of one field, and hand its text to `action`. Resolves to false if cancelled. */
export async function ask(dialog, action, { text = "", problem = "" } = {}) {
  const input = $("input", dialog);
  $("form", dialog).onsubmit = (event) => {
    event.preventDefault();
    attempt(dialog, () => action(input.value.trim()));
  };
  dialog.returnValue = "";
  input.value = text;
  input.select();
  await open(dialog, problem);
  return dialog.returnValue === "done";
}

function complain(dialog, problem) {
  const note = $(".error", dialog);
  if (note) note.textContent = problem;
}
