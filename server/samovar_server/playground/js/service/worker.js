// Keeps the answers up to date: one request at a time, until none is due.

import { wasCancelled } from "../chores.js";
import { current } from "../document/history.js";
import { changed, changedNow, state } from "../state.js";
import { signatureOf } from "./answers.js";
import * as api from "./api.js";
import { send } from "./requests.js";
import { recover } from "./saved.js";
import { nextRequest } from "./schedule.js";

let running = null; // { isOutdated, controller }

/** Start the next request, if one is due. Its end is a change, which calls this again. */
export async function work() {
  if (running) {
    if (running.isOutdated()) running.controller.abort();
    return;
  }
  const job = state.failure ? null : nextJob(current());
  if (!job) {
    if (state.request) changed({ request: null });
    return;
  }
  const controller = new AbortController();
  const cancel = () => {
    controller.abort();
    changedNow({ request: null, failure: "Stopped before every answer was in." });
  };
  running = { isOutdated: job.isOutdated, controller };
  changed({ request: { ...job.progress, cancel } });
  try {
    await job.run(controller.signal);
  } catch (error) {
    if (!wasCancelled(error)) state.failure = error.message;
  }
  running = null;
  changed();
}

function nextJob(doc) {
  if (!state.info) {
    const run = async (signal) => (state.info = await api.json("GET", "info", { signal }));
    return { progress: { text: "Connecting" }, run, isOutdated: () => false };
  }
  const request = nextRequest(doc);
  if (!request) return null;
  const signature = signatureOf(doc);
  return {
    progress: request.progress,
    run: (signal) => send(doc, request, signal).catch((error) => recover(doc, error, signal)),
    isOutdated: () => !request.warmUp && signature !== signatureOf(current()),
  };
}
