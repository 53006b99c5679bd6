// The right column: where queries come in, and the list of their answers.

import { takePictures } from "./camera.js";
import { downloadCsv } from "./csv.js";
import { $, list, setText } from "./dom.js";
import { addQueries, clearQueries } from "./edits.js";
import { acceptFiles, pick } from "./files.js";
import { createCard, updateCard } from "./query-card.js";
import { changed, signature, state, supportSet } from "./state.js";
import { judge, leastSureFirst, VERDICTS } from "./verdict.js";

const PAGE = 100; // cards; thousands at once would slow every redraw
let shown = PAGE;

acceptFiles(document.documentElement, addQueries); // all that misses the classes
$(".inbox .pick").onclick = () => pick(addQueries);
$(".inbox .camera").onclick = () => takePictures("Images to classify", addQueries);
$("#least-sure").onchange = () => changed();
$("#clear").onclick = clearQueries;
$("#more").onclick = () => {
  shown += PAGE;
  changed();
};
$("#csv").onclick = () => {
  const verdictOf = judge(supportSet());
  downloadCsv(inOrder(verdictOf), verdictOf);
};

function inOrder(verdictOf) {
  return $("#least-sure").checked ? leastSureFirst(state.queries, verdictOf) : state.queries;
}

export function showQueries() {
  const { queries } = state;
  const examples = supportSet();
  const current = signature();
  const verdictOf = judge(examples);
  const isStale = (picture) => !picture.error && picture.answer?.signature !== current;
  list($("#answers"), inOrder(verdictOf).slice(0, shown), createCard, (card, picture) => {
    card.ariaBusy = String(isStale(picture));
    updateCard(card, picture, verdictOf(picture));
  });
  $("#more").hidden = queries.length <= shown;
  setText($("#more"), `Show more (${queries.length - shown} left)`);

  const nClasses = new Set(examples.map(({ label }) => label)).size;
  const settled = !queries.some(isStale);
  $("#query-tools").hidden = !queries.length;
  $("#csv").disabled = !settled;
  $("#legend").hidden = !queries.length || nClasses < 2;
  $("#advice").hidden = !queries.length || nClasses > 1;
  setText(
    $("#advice"),
    nClasses
      ? "With one class, it can only say whether an image looks like it. Add a second to compare."
      : "Add a few examples to each class, and the answers will appear here.",
  );
  if (settled) setText($("#tally"), tally(queries.map(verdictOf)));
}

function tally(verdicts) {
  return Object.entries(VERDICTS)
    .map(([kind, words]) => [words, verdicts.filter((verdict) => verdict.kind === kind).length])
    .filter(([, count]) => count)
    .map(([words, count]) => `${words}: ${count}`)
    .join(" · ");
}
