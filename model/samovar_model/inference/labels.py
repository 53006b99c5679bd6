"""Which labels are one class, and which only look as if they should be."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from samovar_model.inference.fit import Finding, SupportSet

_MOST_FINDINGS = 10


def composed(label: str) -> str:
    return unicodedata.normalize("NFC", label)


def spellings(labels: Iterable[str]) -> dict[str, str]:
    """Map each label to its class's. Unicode's two ways to write `café` are one class.

    A class keeps the spelling that it came in; if it came in several, the composed one leads.
    """
    ordered = sorted(set(labels), key=lambda label: (label != composed(label), label))
    chosen: dict[str, str] = {}
    return {label: chosen.setdefault(composed(label), label) for label in ordered}


def check_labels(support: SupportSet) -> Iterator[Finding]:
    if len(support.labels) == 1:
        yield Finding(
            "single_class",
            "With a single class every probability is 1, which means nothing. "
            "The answer is in novelty and unknown.",
            [],
        )
    alike = defaultdict(list)
    for number, label in enumerate(support.labels):
        alike[_plain(label)].append(number)
    for numbers in [group for group in alike.values() if len(group) > 1][:_MOST_FINDINGS]:
        names = " and ".join(repr(support.labels[number]) for number in numbers)
        yield Finding(
            "similar_labels",
            f"{names} are separate classes, though only case or spacing tells them apart.",
            [row for row, number in enumerate(support.classes) if number in numbers],
        )


def check_texts(support: SupportSet, reads_all_of: Callable[[str], bool]) -> Iterator[Finding]:
    texts = support.texts if support.use_names else []
    for number in [n for n, text in enumerate(texts) if not reads_all_of(text)][:_MOST_FINDINGS]:
        yield Finding(
            "long_description",
            f"The model reads only the start of the description of {support.labels[number]!r}. "
            "With the name, it should keep to about 45 English words.",
            [],
        )


def _plain(label: str) -> str:
    """Without case, spacing or invisible characters."""
    text = unicodedata.normalize("NFKC", label).casefold()
    return "".join(c for c in text if not c.isspace() and unicodedata.category(c) != "Cf")
