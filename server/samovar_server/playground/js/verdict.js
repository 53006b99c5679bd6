// From a prediction's numbers to plain words.

const SURE = 0.9; // confidence
const FEW_EXAMPLES = 3; // with fewer, a class has not shown how much it varies
const CURABLE_SHARE = 1 / 3; // of the uncertainty, that is epistemic

export const VERDICTS = {
  sure: "Sure",
  alike: "Looks like it",
  torn: "Torn",
  more: "Needs more examples",
  unknown: "None of these",
  taught: "Taught",
  error: "Unreadable",
  waiting: "Waiting",
};

/** A function from a query to its { kind, headline, reason }, given the support set. */
export function judge(examples) {
  const taught = new Map(examples.map(({ label, picture }) => [picture, label]));
  const shots = new Map();
  for (const { label } of examples) shots.set(label, (shots.get(label) ?? 0) + 1);

  return (picture) => {
    if (picture.error) return { kind: "error", headline: "No answer", reason: picture.error };
    if (taught.has(picture)) return { kind: "taught", headline: taught.get(picture) };
    if (!picture.answer || !examples.length) return { kind: "waiting", headline: "…" };
    return verdict(picture.answer.prediction, shots);
  };
}

/** The candidates; and the runner-up, which they may leave out, unless the answer is sure. */
export function contenders({ candidates, confidence, probabilities }) {
  if (candidates.length > 1 || confidence >= SURE) return candidates;
  return Object.keys(probabilities).sort((a, b) => probabilities[b] - probabilities[a]).slice(0, 2);
}

function verdict(prediction, shots) {
  const { label, unknown, probabilities, uncertainty } = prediction;
  const candidates = contenders(prediction);
  if (unknown) {
    const reason = "Unlike any of your examples.";
    return { kind: "unknown", headline: "Something else", reason };
  }
  if (Object.keys(probabilities).length === 1) return { kind: "alike", headline: label };
  if (candidates.length === 1) return { kind: "sure", headline: label };

  const scarce = candidates.some((candidate) => shots.get(candidate) < FEW_EXAMPLES);
  if (scarce || uncertainty.epistemic >= CURABLE_SHARE * uncertainty.total) {
    const reason = `More examples of ${inWords(candidates, "and")} would help.`;
    return { kind: "more", headline: `Maybe ${label}`, reason };
  }
  const reason = "It could be more than one of these.";
  return { kind: "torn", headline: inWords(candidates, "or"), reason };
}

function inWords(labels, conjunction) {
  const named = labels.length > 3 ? [...labels.slice(0, 2), `${labels.length - 2} others`] : labels;
  return `${named.slice(0, -1).join(", ")} ${conjunction} ${named.at(-1)}`;
}

/** Failures, then strangers, then the rest by rising confidence; last, what needs no look. */
export function leastSureFirst(queries, verdictOf) {
  const sureness = (picture) => {
    const { confidence, novelty } = picture.answer?.prediction ?? {};
    const byKind = { error: -2, unknown: -novelty, alike: 1 - novelty, taught: 2, waiting: 3 };
    return byKind[verdictOf(picture).kind] ?? confidence;
  };
  const scores = new Map(queries.map((picture) => [picture, sureness(picture)]));
  return queries.toSorted((a, b) => scores.get(a) - scores.get(b));
}
