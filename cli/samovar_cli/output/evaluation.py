"""An evaluation as tables in a terminal."""

from collections.abc import Sequence

from samovar_cli.output.terminal import print_table, printable
from samovar_model.evaluation import Cutoff, Estimate, Evaluation, Threshold, chance, flag, percent

_ROWS = 15  # a longer table is cut short; the JSON has it whole


def print_evaluation(result: Evaluation) -> None:
    _headline(result)
    if result.comparisons:
        _comparisons(result)
    _table(
        ["Class", "Images", "Recall", "95% interval", "Precision"],
        [(c.label, str(c.n_images), *_interval(c), _share(c.precision)) for c in result.classes],
    )
    _table(
        ["Class", "Taken for", "Share"],
        [(row.label, row.predicted, percent(row.share)) for row in result.confusions],
        most=5,
    )
    _thresholds(result)
    if len(result.by_shots) > 1:
        _table(
            ["Shots", "Accuracy", "95% interval"],
            [(str(row.shots or "names only"), *_interval(row)) for row in result.by_shots],
        )
    _confidence(result)


def _headline(result: Evaluation) -> None:
    subject = result.name if result.revision else result.folder
    tested = f", tested on {result.test}" if result.test else ""
    classes = f"{result.n_classes:,} class{'es' * (result.n_classes > 1)}"
    about = f"{result.n_images:,} distinct images in {classes}, model {result.model}"
    print(printable(f"{subject}{tested}: {about}"))
    kind = {"cross_validation": "Cross-validated", "test": "Test", "shots": f"{result.shots}-shot"}
    print("{} accuracy: {} (95% interval: {})".format(kind[result.protocol], *_interval(result)))
    baseline = result.baseline
    print(printable(f"Always answering '{baseline.label}' would get {percent(baseline.accuracy)}."))
    if found := result.detection:
        for title, share in (
            ("Caught as unknown", found.caught),
            ("False alarms", found.false_alarms),
        ):
            if share:
                print("{}: {} ({})".format(title, *_interval(share)))
        if found.auroc is not None:
            print(f"AUROC of novelty: {found.auroc:.3f}")


def _comparisons(last: Evaluation) -> None:
    _table(
        ["Compared", "Accuracy", "95% interval", "Weakest class", "Its recall"],
        [
            (each.name, *_interval(each), each.classes[0].label, percent(each.classes[0].recall))
            for each in [*(comparison.other for comparison in last.comparisons), last]
        ],
    )
    for each in last.comparisons:
        print(f"\nFrom {printable(each.other.name)} to {printable(last.name)}:")
        print(
            f"{len(each.changes):,} of {each.n_images:,} answers changed, {each.n_fixed:,} fixed"
            f" and {each.n_broken:,} broken: {chance(each.p_value)}."
        )
        _table(
            ["Image", "Class", "Before", "After", "Effect"],
            [(c.file, c.label, c.before, c.after, c.effect) for c in each.changes],
            most=10,
        )
    print(f"\nThe rest is about {printable(last.name)}.")


def _thresholds(result: Evaluation) -> None:
    def row(kind: str, found: Threshold) -> tuple[str, ...]:
        recall = _ranged(found.recall, found.low, found.high)
        alarms = _ranged(found.false_alarms, found.false_alarms_low, found.false_alarms_high)
        return f"{found.label} at {percent(found.target)}, {kind}", flag(found), recall, alarms

    rows = []
    for found in result.thresholds:
        rows.append(row("observed", found))
        if found.assured:
            rows.append(row("assured", found.assured))
    _table(["Wanted", "Use", "Recall", "False alarms"], rows, most=len(rows))
    for found in result.thresholds:
        if not found.assured and found.n_needed:
            print(
                f"To assure {percent(found.target)} takes at least {found.n_needed:,} images of"
                f" {printable(found.label)}, and there are {found.n_images:,}."
            )


def _confidence(result: Evaluation) -> None:
    def accepted(cutoff: Cutoff | None, otherwise: str) -> str:
        return f"{percent(cutoff.share)} (confidence {cutoff.threshold}+)" if cutoff else otherwise

    _table(
        ["To be right", "Can automate: observed", "Assured"],
        [
            (
                percent(row.target),
                accepted(row.observed, "not reached"),
                accepted(row.assured, "too little evidence"),
            )
            for row in result.automation
        ],
    )
    if calibration := result.calibration:
        print(
            f"\nMean confidence {percent(calibration.confidence)},"
            f" calibration error {percent(calibration.error)}."
            f"\nThe candidates, {calibration.n_candidates:.1f} labels on average,"
            f" held the true one {percent(calibration.coverage)} of the time."
        )


def _share(share: float | None) -> str:
    return "–" if share is None else percent(share)


def _ranged(share: float | None, low: float | None, high: float | None) -> str:
    return "–" if share is None else f"{percent(share)} ({_share(low)} to {_share(high)})"


def _interval(estimate: Estimate) -> tuple[str, str]:
    return percent(estimate.accuracy), f"{percent(estimate.low)} to {percent(estimate.high)}"


def _table(heading: list[str], rows: Sequence[tuple[str, ...]], most: int = _ROWS) -> None:
    if rows:
        print()
        print_table(heading, rows[:most])
    if len(rows) > most:
        print(f"and {len(rows) - most:,} more, listed by --format json")
