// What every dialog does: run one action at a time, say why it failed, and cancel it on close.

import { wasCancelled } from "../chores.js";
import { hasUnsavedWork } from "../document/changes.js";
import { current } from "../document/history.js";
import { $ } from "../views/dom.js";

const controllers = new WeakMap(); // dialog → its action's

/** Resolves when the dialog has closed. */
export function open(dialog, problem = "") {
  complain(dialog, problem);
  const cancel = () => controllers.get(dialog)?.abort();
  dialog.oncancel = cancel;
  for (const button of dialog.querySelectorAll(".close")) {
    button.onclick = () => {
      cancel();
      dialog.close();
    };
  }
  dialog.showModal();
  return new Promise((closed) => dialog.addEventListener("close", closed, { once: true }));
}

/** Run `action(signal)` for an open dialog. The dialog closes if the action returns true. */
export async function attempt(dialog, action) {
  if (controllers.has(dialog) && !controllers.get(dialog).signal.aborted) return;
  const controller = new AbortController();
  controller.signal.onabort = () => (dialog.ariaBusy = null);
  controllers.set(dialog, controller);
  dialog.ariaBusy = "true";
  complain(dialog, "");
  try {
    if ((await action(controller.signal)) && !controller.signal.aborted) dialog.close("done");
  } catch (error) {
    if (!wasCancelled(error)) complain(dialog, error.message);
  } finally {
    controller.abort();
  }
}

/** Show a dialog's form, and run `action(signal)` on submit. Resolves to false if cancelled. */
export async function submit(dialog, action, problem = "") {
  $("form", dialog).onsubmit = (event) => {
    event.preventDefault();
    attempt(dialog, action);
  };
  dialog.returnValue = "";
  await open(dialog, problem);
  return dialog.returnValue === "done";
}

/** The same for a form of one field, whose text is given to `action(text, signal)`. */
export function ask(dialog, action, { text = "", problem = "" } = {}) {
  const input = $("input", dialog);
  input.value = text;
  const answered = submit(dialog, (signal) => action(input.value.trim(), signal), problem);
  input.select();
  return answered;
}

/** Whether something else may take the place of the classes. */
export function mayLeaveWork() {
  return !hasUnsavedWork(current()) || confirm("Your changes are not saved. Leave them?");
}

function complain(dialog, problem) {
  $(".note.error", dialog).textContent = problem;
}
