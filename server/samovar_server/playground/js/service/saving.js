// Writing the document to the service. Every write says which revision it expects to find.

import { report, wasCancelled } from "../chores.js";
import { changesOf, classList, thresholdsOf } from "../document/changes.js";
import { examplesOf, usableClasses } from "../document/document.js";
import { amend, current } from "../document/history.js";
import { notify } from "../state.js";
import * as api from "./api.js";
import { encoded } from "./bodies.js";
import { bringInChanges, contentsOf, detach, isGone, revisionOf } from "./saved.js";

const IF_NEW = { "If-None-Match": "*" };

const isConflict = (error) => error.code === "revision_mismatch";

export const ifMatch = (revision) => ({ "If-Match": `"${revision}"` });

/** Resolves to whether it was saved. `mayReplace` is asked if another classifier has the name. */
export async function save(name, mayReplace, signal) {
  const isOwn = name === current().saved?.name;
  const found = await revisionOf(name, signal);
  if (found && !isOwn && !mayReplace()) return false;
  try {
    await (isOwn ? saveChanges(signal) : saveAs(name, found ? ifMatch(found) : IF_NEW, signal));
  } catch (error) {
    if (wasCancelled(error)) sayWhetherSaved(name, found).catch(report);
    throw error;
  }
  return true;
}

/** Cancel may come too late, when only the reply is still on its way. */
async function sayWhetherSaved(name, before) {
  const isWritten = (await revisionOf(name)) !== before;
  notify(isWritten ? `“${name}” had already been written.` : "Cancelled, and nothing was saved.");
}

async function saveAs(name, headers, signal) {
  const doc = current();
  if (!doc.saved || !examplesOf(doc.saved.classes).length) return saveWhole(name, headers, signal);
  try {
    await copy(doc, name, headers, signal);
  } catch (error) {
    if (!isGone(error) && error.code !== "revision_not_found") throw error;
    return saveWhole(name, headers, signal);
  }
  return saveChanges(signal);
}

async function saveWhole(name, headers, signal) {
  const doc = current();
  const classes = usableClasses(doc);
  const support = examplesOf(classes);
  const thresholds = thresholdsOf(classes);
  const json = await encoded({
    ...doc.options,
    ...(support.length && { support }),
    ...(Object.keys(thresholds).length && { thresholds }),
    classes: classList(classes),
  });
  const written = await api.json("PUT", api.classifierPath(name), { json, headers, signal });
  await record(doc, written, support, signal);
  notify(`Saved “${name}”.`);
}

async function saveChanges(signal, remark = "") {
  const doc = current();
  const { name, revision } = doc.saved;
  const changes = changesOf(doc);
  let written;
  try {
    const request = { json: await encoded(changes), headers: ifMatch(revision), signal };
    written = await api.json("PATCH", api.classifierPath(name), request);
  } catch (error) {
    if (isGone(error)) {
      detach(doc);
      return saveWhole(name, IF_NEW, signal);
    }
    if (!isConflict(error)) throw error;
    await bringInChanges(doc, signal);
    return saveChanges(signal, ", together with the changes that were made elsewhere");
  }
  await record(doc, written, changes.support ?? [], signal);
  notify(`Saved “${name}”${remark}.`);
}

/** Copy by way of an archive, which has the features of the original photos. */
async function copy(doc, name, headers, signal) {
  const { saved } = doc;
  const source = `${api.classifierPath(saved.name)}/archive?revision=${saved.revision}`;
  const body = await api.blob("GET", source, { signal });
  await api.call("PUT", `${api.classifierPath(name)}/archive`, { body, headers, signal });
  const { revision, examples } = await contentsOf(name, signal);
  const oldestFirst = Object.keys(saved.ids).sort((a, b) => saved.ids[a] - saved.ids[b]);
  const ids = Object.fromEntries(oldestFirst.map((key, place) => [key, examples[place].id]));
  amend(doc, () => ({ saved: { ...saved, name, revision, ids } }));
}

/** Note that the service now has `doc`, and which ids it gave to the examples that were sent. */
async function record(doc, { name, revision, n_examples, examples }, sent, signal) {
  const classes = usableClasses(doc);
  const given = new Map(sent.map(({ key }, place) => [key, examples[place].id]));
  const idOf = ({ key }) => [key, given.get(key) ?? doc.saved.ids[key]];
  const saved = { name, revision, classes, ids: Object.fromEntries(examplesOf(classes).map(idOf)) };
  amend(doc, () => ({ saved }));
  // The service stores two examples of one file as one.
  if (n_examples !== examplesOf(classes).length) await bringInChanges({ ...doc, saved }, signal);
}
