// Keeps the answers up to date: one request at a time, until no query has a stale answer.

import * as api from "./api.js";
import { dataUrl, encodeSupport, sizeInRequest } from "./pictures.js";
import { changed, signature, state, supportSet } from "./state.js";

const BATCH = 16; // images; few enough for answers to appear steadily on a CPU
const BATCH_BYTES = 16 * 2 ** 20;

let running = null; // { signature, controller }

/** Start the next request, if one is due. Its end is a change, which calls this again. */
export async function classify() {
  if (running) {
    if (running.signature !== signature()) running.controller.abort();
    return;
  }
  const request = state.info && !state.failure && nextRequest();
  if (!request) {
    if (state.work) changed({ work: null });
    return;
  }
  running = { signature: signature(), controller: new AbortController() };
  changed({ work: request.work });
  try {
    await send(request, running);
  } catch (error) {
    if (!running.controller.signal.aborted && !blamePicture(error, request)) {
      state.failure = error.message;
    }
  }
  running = null;
  changed();
}

function nextRequest() {
  const examples = supportSet();
  if (!examples.length || examples.some(({ picture }) => !picture.blob)) return null;

  // Many new examples go ahead in parts. The service caches their features, so this costs little,
  // shows real progress, and finds a bad file without sending all the others again.
  const fresh = examples.filter(({ picture }) => !picture.accepted);
  if (fresh.length > BATCH) {
    const work = progress("Learning", fresh, examples);
    return { examples: fresh.slice(0, BATCH), queries: [], partial: true, work };
  }

  const current = signature();
  const usable = state.queries.filter((picture) => !picture.error);
  const stale = usable.filter((picture) => picture.answer?.signature !== current);
  const queries = batch(stale.filter((picture) => picture.blob), examples);
  if (queries.length) return { examples, queries, work: progress("Classifying", stale, usable) };
  if (state.diagnosis?.signature === current) return null;
  return { examples, queries: [], work: progress("Learning", fresh, examples) };
}

function progress(text, left, all) {
  return { text, done: all.length - left.length, total: all.length };
}

/** As many queries as suit one request, and at least one, so that a limit is met and named. */
function batch(queries, examples) {
  const { max_images, max_probabilities, max_body_bytes } = state.info.limits;
  const supportBytes = examples.reduce((sum, { picture }) => sum + sizeInRequest(picture), 0);
  const count = Math.min(
    Math.max(BATCH, examples.length), // every request carries the support set again
    max_images - examples.length,
    max_probabilities / state.classes.length,
  );
  let room = Math.min(Math.max(BATCH_BYTES, supportBytes), 0.9 * max_body_bytes - supportBytes);
  return queries.filter((picture, index) => {
    room -= sizeInRequest(picture);
    return index === 0 || (index + 1 <= count && room >= 0);
  });
}

async function send({ examples, queries, partial }, { signature, controller }) {
  const limit = state.info.limits.max_body_bytes;
  const pictures = [...examples.map(({ picture }) => picture), ...queries];
  const bytes = pictures.reduce((sum, picture) => sum + sizeInRequest(picture), 0);
  if (bytes > limit) {
    const message = `over the limit of ${limit.toLocaleString("en")} bytes (max_body_bytes).`;
    const tooLarge = pictures.find((picture) => sizeInRequest(picture) > limit / 2);
    if (!tooLarge) throw new Error(`Together the images are ${message} Remove some examples.`);
    tooLarge.error = `The file takes the request ${message}`;
    return;
  }

  const support = await encodeSupport(examples);
  const episode = { support, queries: await Promise.all(queries.map(dataUrl)) };
  const reply = await api.predict(episode, controller.signal);
  for (const { picture } of examples) picture.accepted = true;
  if (partial) return;

  reply.predictions.forEach((prediction, index) => {
    queries[index].answer = { signature, prediction, nearest: examples[prediction.nearest.index] };
  });
  const warnings = reply.warnings
    .filter(({ code }) => code !== "single_class") // the page has its own words for that
    .map(({ message, pointers }) => ({
      message,
      pictures: pointers.map((pointer) => pointedAt(pointer, { examples })),
    }));
  state.diagnosis = { signature, warnings };
}

/** One bad image refuses a whole request. Mark it, so that the next request goes without it. */
function blamePicture(error, request) {
  if (error.pointer?.endsWith("/image")) pointedAt(error.pointer, request).error = error.message;
  const { examples, queries } = request;
  return examples.some(({ picture }) => picture.error) || queries.some((query) => query.error);
}

function pointedAt(pointer, { examples, queries }) {
  const [, part, index] = pointer.split("/");
  return part === "support" ? examples[index]?.picture : queries[index];
}
