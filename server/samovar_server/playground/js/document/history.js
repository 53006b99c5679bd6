// The one history of edits. Every change to the document passes through here.

import { changedNow } from "../state.js";
import { blankDocument } from "./document.js";

const DEPTH = 500; // steps; documents share all that an edit leaves alone, so a step is small

let steps = [{ doc: blankDocument() }]; // [{ doc, description }]
let at = 0;

export const current = () => steps[at].doc;

/** The descriptions of the edits that Undo and Redo would act on, if there are any. */
export const undoable = () => (at > 0 ? steps[at].description : undefined);
export const redoable = () => steps[at + 1]?.description;

/** Begin the history at this document. */
export function begin(doc) {
  [steps, at] = [[{ doc }], 0];
}

/** Change these fields of the document, as one step. */
export function edit(description, fields) {
  const step = { description, doc: { ...current(), ...fields } };
  steps = [...steps.slice(0, at + 1), step].slice(-DEPTH);
  moveTo(steps.length - 1, description);
}

export function undo() {
  if (undoable()) moveTo(at - 1, `Undone: ${undoable()}`);
}

export function redo() {
  if (redoable()) moveTo(at + 1, `Redone: ${redoable()}`);
}

/**
 * Apply what happened in the service, such as a save, to every version of a document. It is no
 * edit of the user's, so Undo must not take it back.
 */
export function amend({ key }, fieldsFor) {
  steps = steps.map(({ doc, description }) => ({
    description,
    doc: doc.key === key ? { ...doc, ...fieldsFor(doc) } : doc,
  }));
  changedNow();
}

function moveTo(step, notice) {
  at = step;
  changedNow({ notice, failure: null }); // the edit may be the failure's cure
}
