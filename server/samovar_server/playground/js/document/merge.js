// Brings what others have saved into a document, and keeps the user's own edits.

import { same } from "./changes.js";
import { examplesOf } from "./document.js";

/** Merge two descendants of the classes `base`. Where both changed one thing, `mine` wins. */
export function mergeClasses(base, mine, theirs) {
  const examples = threeWay([base, mine, theirs].map(examplesOf), ["classKey", "box"]);
  const byClass = Map.groupBy(examples, ({ classKey }) => classKey);
  const kept = byKey(threeWay([base, mine, theirs], ["label", "description", "threshold"]));

  const byLabel = new Map(); // both sides may have made a class of one name
  for (const [key, either] of byKey([...theirs, ...mine])) {
    // A class that one side removed comes back if the other gave it examples.
    if (!kept.has(key) && !byClass.has(key)) continue;
    const group = kept.get(key) ?? either;
    const own = (byClass.get(key) ?? []).map(({ key, picture, box }) => ({ key, picture, box }));
    const namesake = byLabel.get(group.label);
    byLabel.set(group.label, {
      ...group,
      description: group.description ?? namesake?.description,
      examples: [...(namesake?.examples ?? []), ...own],
    });
  }
  return [...byLabel.values()];
}

const byKey = (items) => new Map(items.map((item) => [item.key, item]));

/** Of each item, their version or its absence, unless I changed any of these fields. */
function threeWay(lists, fields) {
  const [base, mine, theirs] = lists.map(byKey);
  const values = (item) => item && fields.map((field) => item[field]);
  const untouched = (key) => same(values(mine.get(key)), values(base.get(key)));
  return [...new Set([...theirs.keys(), ...mine.keys()])]
    .map((key) => (untouched(key) ? theirs : mine).get(key))
    .filter(Boolean);
}
