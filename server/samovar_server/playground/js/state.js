// All that the page knows. Whoever changes it calls `changed` or `edit`, and the watchers catch up.

export const state = {
  info: null, // the service's /info
  classes: blankClasses(), // [{ label, examples: [picture] }]
  queries: [], // [picture]; one that was taught is among a class's examples too
  saved: null, // { name, signature } of the last save or open
  diagnosis: null, // { signature, warnings: [{ message, pictures }] } from the last reply
  work: null, // { text, done, total } while a request is under way
  failure: null, // why the work has stopped
  notice: null, // { text, undo }
};

export function blankClasses() {
  return [1, 2].map((n) => ({ label: `Class ${n}`, examples: [] }));
}

/** Whether a class is still as the page made it. */
export const isBlank = ({ label, examples }) => !examples.length && /^Class \d+$/.test(label);

/** The usable examples, as [{ label, picture }]. */
export function supportSet() {
  return state.classes.flatMap(({ label, examples }) =>
    examples.filter((picture) => !picture.error).map((picture) => ({ label, picture })),
  );
}

/** Text that changes whenever the support set does, and so tells which answers are stale. */
export function signature() {
  return JSON.stringify(supportSet().map(({ label, picture }) => [label, picture.id]));
}

export const isSaved = () => state.saved?.signature === signature();

const watchers = [];
let timer = null;
let pause = 0; // milliseconds; several times the last redraw, so that redraws never crowd out work

export const watch = (...added) => watchers.push(...added);

/** Tell the watchers soon, once for a whole burst of changes. */
export function changed(fields) {
  Object.assign(state, fields);
  timer ??= setTimeout(() => {
    timer = null;
    const start = performance.now();
    for (const watcher of watchers) watcher();
    pause = Math.min(4 * (performance.now() - start), 250);
  }, pause);
}

export const notify = (text) => changed({ notice: { text } });

/** A change by the user. With a description, it is announced and can be undone until the next. */
export function edit(change, description) {
  const { queries, saved } = state;
  const classes = state.classes.map((group) => ({ ...group }));
  const undo = () => edit(() => Object.assign(state, { classes, queries, saved }));
  change(); // replaces arrays and never alters them, so the shallow copy above is enough
  if (state.info) state.failure = null; // the edit may be its cure
  changed({ notice: description ? { text: description, undo } : null });
}
