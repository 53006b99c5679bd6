// The answers as CSV: the columns of `samovar classify --format csv`, and the page's verdict.

import { element } from "./dom.js";
import { VERDICTS } from "./verdict.js";

const COLUMNS = [
  ...["id", "label", "verdict", "confidence", "std", "candidates", "novelty", "unknown"],
  ...["total", "aleatoric", "epistemic", "nearest", "similarity", "error"],
];

export function downloadCsv(queries, verdictOf) {
  const rows = queries.map((picture) => toRow(picture, verdictOf(picture)));
  const columns = [...new Set([...COLUMNS, ...rows.flatMap(Object.keys)])];
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column]))];
  const text = lines.map((cells) => `${cells.map(toCell).join(",")}\r\n`).join("");
  const file = new Blob(["\ufeff", text], { type: "text/csv" }); // the mark tells Excel it is UTF-8
  const href = URL.createObjectURL(file);
  element("a", { href, download: "samovar.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function toRow({ name, error, answer }, { kind, headline }) {
  const row = { id: name, verdict: VERDICTS[kind], error };
  if (error) return row;
  const { probabilities, std, candidates, novelty, unknown, uncertainty } = answer.prediction;
  const label = kind === "taught" ? headline : answer.prediction.label;
  return {
    ...row,
    label,
    confidence: probabilities[label],
    std: std[label],
    candidates: candidates.join("|"),
    novelty,
    unknown,
    ...uncertainty,
    nearest: answer.nearest.picture.name,
    similarity: answer.prediction.nearest.similarity,
    ...Object.fromEntries(Object.entries(probabilities).map(([name, p]) => [`p:${name}`, p])),
  };
}

/** Text that a spreadsheet would run as a formula is marked with its apostrophe. */
function toCell(value = "") {
  if (typeof value === "number") return value.toFixed(6);
  if (typeof value === "boolean") return value ? "True" : "False";
  return `"${value.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
}
