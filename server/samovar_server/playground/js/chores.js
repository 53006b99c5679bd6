// Work on many files, with progress and a way to cancel it.

import { changed, state } from "./state.js";

const AT_ONCE = 3; // a decoded photo takes 50 MB or more

/** Map `items` through the async `step`. Rejects with an AbortError if it is cancelled. */
export async function chore(text, items, step, outerSignal) {
  const controller = new AbortController();
  const signal = AbortSignal.any([controller.signal, outerSignal].filter(Boolean));
  const progress = { text, done: 0, total: items.length, cancel: () => controller.abort() };
  const results = [];
  const queue = items.entries(); // shared, so that each item is taken once

  async function takeTurns() {
    for (const [index, item] of queue) {
      results[index] = await step(item, signal);
      signal.throwIfAborted();
      progress.done++;
      changed();
    }
  }

  changed({ chores: [...state.chores, progress] });
  try {
    await Promise.all(Array.from({ length: AT_ONCE }, takeTurns));
    return results;
  } finally {
    controller.abort(); // after a failure, the other turns stop too
    changed({ chores: state.chores.filter((other) => other !== progress) });
  }
}

export const wasCancelled = (error) => error.name === "AbortError";

/** Tell the user why something that they asked for did not happen. */
export function report(error) {
  changed({ notice: wasCancelled(error) ? "Cancelled." : error.message });
}
