"""From class folders to distinct, embedded images, with a reason for everything left out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low
from typing import Any, TypeAlias

from samovar_model.embedding import Embedding
from samovar_model.errors import InputError
from samovar_model.evaluation.copies import Miniature, find_originals, miniature
from samovar_model.evaluation.results import Example, Skipped
from samovar_model.folders import as_text, class_folders
from samovar_model.predictor import Predictor

# Given items, what is being done and how many there are, yields the items and shows progress.
Track: TypeAlias = Callable[[Iterable[Any], str, int], Iterable[Any]]

_USUAL_SHOTS = 5


@dataclass(frozen=True)
class Dataset:
    examples: list[Example]
    embeddings: list[Embedding]
    shots: int  # every class has more images than this
    skipped: list[Skipped]

    @property
    def sizes(self) -> Counter[str]:
        """Images by label. A class's number is its place here."""
        return Counter(example.label for example in self.examples)


def load(root: Path, predictor: Predictor, shots: int | None, track: Track) -> Dataset:
    folders = class_folders(root)
    examples = [
        Example(file=as_text(path.relative_to(root).as_posix()), label=label, path=path)
        for label, paths in folders.items()
        for path in paths
    ]
    _choose_shots(Counter(example.label for example in examples), shots)  # fail before the work

    skipped, readable, miniatures, embeddings = [], [], [], {}
    with ThreadPoolExecutor(2 * predictor.info.threads) as pool:
        outcomes = pool.map(lambda example: _read(example.path, predictor), examples)
        for outcome, example in zip(
            track(outcomes, "Reading", len(examples)), examples, strict=True
        ):
            if isinstance(outcome, str):
                skipped.append(Skipped(name=example.file, code="unreadable", message=outcome))
            else:
                readable.append(example)
                embeddings[example.path] = outcome[0]
                miniatures.append(outcome[1])

    distinct, copies = _drop_copies(readable, miniatures)
    skipped += copies
    sizes = Counter(example.label for example in distinct)
    shots = _choose_shots(sizes, shots, skipped)
    for label in folders:
        if sizes[label] <= shots:
            message = f"the class needs {shots + 1} distinct images and has {sizes[label]}"
            skipped.append(Skipped(name=label, code="small_class", message=message))
    kept = [example for example in distinct if sizes[example.label] > shots]
    return Dataset(kept, [embeddings[example.path] for example in kept], shots, skipped)


def _read(path: Path, predictor: Predictor) -> tuple[Embedding, Miniature] | str:
    """The image's features and miniature, or why it has none."""
    try:
        data = path.read_bytes()
    except OSError as error:
        return f"cannot read the file: {error.strerror}"
    [outcome] = predictor.embed([data])
    return str(outcome) if isinstance(outcome, InputError) else (outcome, miniature(data))


def _drop_copies(
    examples: list[Example], miniatures: list[Miniature]
) -> tuple[list[Example], list[Skipped]]:
    """Keep one copy of each picture, or none where the copies disagree about its label."""
    groups = defaultdict(list)
    for example, original in zip(examples, find_originals(miniatures), strict=True):
        groups[original].append(example)
    kept, skipped = [], []
    for group in groups.values():
        if len({example.label for example in group}) == 1:
            kept.append(group[0])
            message = f"a copy of {group[0].file}"
            skipped += [Skipped(name=e.file, code="copy", message=message) for e in group[1:]]
            continue
        for example in group:
            rival = next(other for other in group if other.label != example.label)
            message = f"the same picture has another label in {rival.file}"
            skipped.append(Skipped(name=example.file, code="conflicting_labels", message=message))
    return kept, skipped


def _choose_shots(sizes: Counter[str], shots: int | None, skipped: Sequence[Skipped] = ()) -> int:
    """The shots asked for, or up to five; a few stray, tiny classes do not drag that down."""
    needed = (shots or 1) + 1
    usable = [size for size in sizes.values() if size >= needed]
    if len(usable) < 2:
        found = ", ".join(f"{label} has {size}" for label, size in sizes.most_common(3))
        message = f"evaluating needs two classes with at least {needed} distinct images each"
        if found:
            message += f"; {found}"
        if skipped:
            message += f"; skipped {len(skipped)}, such as {skipped[0].name}: {skipped[0].message}"
        raise InputError(message, code="too_few_images")
    typical = min(_USUAL_SHOTS, median_low(usable))
    return shots or min(_USUAL_SHOTS, min(size for size in usable if size >= typical) - 1)
