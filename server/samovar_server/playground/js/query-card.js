// One query: its verdict, its probabilities, its nearest example, and the way to correct it.

import { ask } from "./dialogs.js";
import { $, clone, list, showPicture } from "./dom.js";
import { removeQuery, teach } from "./edits.js";
import { state } from "./state.js";
import { VERDICTS, contenders } from "./verdict.js";

const MOST_BARS = 4;
const drawn = new WeakMap(); // card → what it was last drawn from

export function createCard(picture) {
  const card = clone("query-card");
  card.ariaLabel = picture.name;
  $("figcaption", card).textContent = picture.name.split("/").at(-1);
  $("figure", card).title = picture.name;
  $(".remove", card).onclick = () => removeQuery(picture);
  $(".other", card).onclick = () => askForLabel(picture);
  return card;
}

export function updateCard(card, picture, { kind, headline, reason = "" }) {
  const sources = [picture.blob, picture.answer, kind, headline, reason];
  if (drawn.get(card)?.every((source, index) => source === sources[index])) return;
  drawn.set(card, sources);

  card.dataset.verdict = kind;
  showPicture($("figure .picture", card), picture);
  $("h3", card).textContent = headline;
  $(".verdict", card).textContent = VERDICTS[kind];
  $(".reason", card).textContent = reason;

  const answer = kind === "error" || kind === "waiting" ? null : picture.answer;
  const taughtAs = kind === "taught" ? headline : null;
  const labels = answer ? likeliest(answer.prediction) : [];
  list($(".choices", card), labels, () => clone("choice"), (choice, label) => {
    drawChoice(choice, label, answer.prediction);
    choice.ariaPressed = String(label === taughtAs);
    choice.title = label === taughtAs ? "Take this example back" : `Teach it: this is “${label}”`;
    choice.onclick = () => teach(picture, label === taughtAs ? null : label);
  });

  $("footer", card).hidden = !answer;
  if (answer) {
    const { label, picture: example } = answer.nearest;
    showPicture($(".nearest .picture", card), example);
    $(".nearest span", card).textContent = `Nearest: ${label}`;
    $(".nearest", card).title = `The most similar example: ${example.name}`;
  }
}

function likeliest({ probabilities }) {
  const labels = Object.keys(probabilities).sort((a, b) => probabilities[b] - probabilities[a]);
  return labels.length > 1 ? labels.slice(0, MOST_BARS) : []; // a lone class always has 100%
}

function drawChoice(choice, label, prediction) {
  const { probabilities, std } = prediction;
  const [p, spread] = [probabilities[label], std[label]];
  choice.classList.toggle("candidate", contenders(prediction).includes(label));
  choice.style.setProperty("--p", p);
  choice.style.setProperty("--low", Math.max(0, p - spread));
  choice.style.setProperty("--high", Math.min(1, p + spread));
  $("i", choice).hidden = spread < 0.015; // too narrow to read as a whisker
  $(".label", choice).textContent = label;
  $(".percent", choice).textContent = percent(p);
  $(".spread", choice).textContent = `±${Math.round(100 * spread)}`;
}

/** Rounding must not make a certainty of a likelihood. */
function percent(p) {
  return p > 0.99 ? ">99%" : p < 0.01 ? "<1%" : `${Math.round(100 * p)}%`;
}

function askForLabel(picture) {
  const dialog = $("#label-dialog");
  list($("#labels"), state.classes.map(({ label }) => label), (label) => new Option("", label));
  $("input", dialog).maxLength = state.info.limits.max_label_length;
  ask(dialog, (label) => {
    teach(picture, label.normalize("NFC"));
    return true;
  });
}
