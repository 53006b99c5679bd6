"""From data sets to the examples and questions of a run, with a reason for everything left out."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import samovar_datasets
from samovar_model.errors import InputError
from samovar_model.evaluation.copies import Miniature, are_frames, find_originals, miniature
from samovar_model.evaluation.results import Example, Skipped

# Given items, what is being done and how many there are, yields the items and shows progress.
Track: TypeAlias = Callable[[Iterable[Any], str, int], Iterable[Any]]


@dataclass(frozen=True)
class Source:
    """A data set as it is listed; no image has been read."""

    name: str
    examples: list[Example]
    found: samovar_datasets.Dataset

    @property
    def title(self) -> str:
        return f"{self.name} ({self.found.split})" if self.found.split else self.name

    @property
    def sizes(self) -> Counter[str]:
        return Counter(example.label for example in self.examples)


def read(path: Path, split: str | None = None, *, to_test: bool = False) -> Source:
    """A set to test on is read at its test split, or its validation split, if it has one."""
    try:
        found = samovar_datasets.read(path, split=split)
        held_out = [each for each in ("test", "valid") if each in found.splits]
        if to_test and not split and held_out:
            found = samovar_datasets.read(path, split=held_out[0])
    except samovar_datasets.DatasetError as error:
        raise InputError(str(error), code=error.code) from error
    examples = [
        Example(
            file=item.name,
            label=label,
            box=item.box,
            path=item.path,
            read=item.read,
            features=None if to_test else item.features,
        )
        for label, items in found.classes.items()
        for item in items
    ]
    name = samovar_datasets.as_text(path.resolve().name)
    return Source(name, examples, found)


def check_shared_classes(known: Collection[str], test: Source) -> None:
    """Only a classifier of good examples can be tested on nothing but other classes."""
    if len(known) > 1 and not test.sizes.keys() & known:
        theirs, ours = (", ".join(map(repr, sorted(each)[:5])) for each in (test.sizes, known))
        raise InputError(
            f"{test.name} has none of the classifier's classes: it has {theirs}, not {ours}",
            code="unknown_label",
        )


@dataclass(frozen=True)
class Picture:
    """An example whose file could be read."""

    example: Example
    digest: bytes
    original: int  # the same number for every copy of a picture, and every box in it


@dataclass
class Sifter:
    """Reads images, and keeps account of those that it leaves out."""

    track: Track
    threads: int
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def readable(self, *sources: Source) -> list[list[Picture]]:
        """Each source's pictures. Copies are looked for across all the sources."""
        files = {(n, e.file): e for n, source in enumerate(sources) for e in source.examples}
        digests: dict[tuple[int, str], bytes] = {}
        looks: dict[bytes, tuple[Example, Miniature]] = {}  # by digest
        with ThreadPoolExecutor(self.threads) as pool:
            outcomes = self.track(pool.map(_look_at, files.values()), "Reading", len(files))
            for outcome, key in zip(outcomes, files, strict=True):
                if isinstance(outcome, str):
                    self.skipped.append(Skipped(name=key[1], code="unreadable", message=outcome))
                else:
                    digests[key], look = outcome
                    looks.setdefault(digests[key], (files[key], look))
        originals = dict(zip(looks, self._originals(list(looks.values())), strict=True))
        return [
            [
                Picture(example, digest, originals[digest])
                for example in source.examples
                if (digest := digests.get((n, example.file)))
            ]
            for n, source in enumerate(sources)
        ]

    def _originals(self, files: Sequence[tuple[Example, Miniature]]) -> Sequence[int]:
        miniatures = [look for _, look in files]
        originals = find_originals(miniatures, lambda index: files[index][0].read())
        if not are_frames(miniatures, originals):
            return originals
        self.notes.append(
            "many images look alike, as under a fixed camera, so only identical files count as "
            "copies; several frames of one object would flatter the result"
        )
        return range(len(files))

    def distinct(self, pictures: Sequence[Picture], *, exact: bool = False) -> list[Picture]:
        """Keep one copy of each picture, or none where the copies disagree about its label."""
        groups = defaultdict(list)
        for picture in pictures:
            groups[picture.digest if exact else picture.original, picture.example.box].append(
                picture
            )
        kept = []
        for group in groups.values():
            copies = [picture.example for picture in group]
            if len({copy.label for copy in copies}) == 1:
                kept.append(group[0])
                for copy in copies[1:]:
                    self.skip(copy, "copy", f"a copy of {copies[0].file}")
                continue
            for copy in copies:
                rival = next(other for other in copies if other.label != copy.label)
                message = f"the same picture has another label in {rival.file}"
                self.skip(copy, "conflicting_labels", message)
        return kept

    def unseen(self, test: Sequence[Picture], support: Sequence[Picture]) -> list[Picture]:
        """Leave out the very files that are examples. Pictures that only look like one stay."""
        files = {picture.digest: picture.example for picture in support}
        looks = {picture.original: picture.example for picture in support}
        for picture in test:
            if example := files.get(picture.digest):
                self.skip(picture.example, "copy", f"it is also the example {example.file}")
        kept = [picture for picture in test if picture.digest not in files]
        if alike := [picture for picture in kept if picture.original in looks]:
            self.notes.append(
                f"{len(alike):,} of the test images look like copies of examples, which flatters "
                f"the result: {alike[0].example.file} is like {looks[alike[0].original].file}"
            )
        return kept

    def skip(self, example: Example, code: Any, message: str) -> None:
        self.skipped.append(Skipped(name=example.file, code=code, message=message))

    def too_few(self, message: str) -> InputError:
        if self.skipped:
            first = self.skipped[0]
            message += f"; skipped {len(self.skipped)}, such as {first.name}: {first.message}"
        return InputError(message, code="too_few_images")

    def questions(self, pictures: Sequence[Picture], *, whole: bool) -> dict[int, Example]:
        """What is asked about each picture, by its index.

        With `whole`, a file whose boxes are all of one class is asked about once, without them.
        """
        labels = defaultdict(set)
        for picture in pictures:
            labels[picture.digest].add(picture.example.label)
        asked, done, unboxed = {}, set(), {"box": None, "features": None}
        for index, picture in enumerate(pictures):
            if not whole or not picture.example.box or len(labels[picture.digest]) > 1:
                asked[index] = picture.example
            elif picture.digest not in done:
                asked[index] = picture.example.model_copy(update=unboxed)
                done.add(picture.digest)
        boxed = {question.label for question in asked.values() if question.box}
        if boxed and (plain := sorted({q.label for q in asked.values()} - boxed)):
            self.notes.append(
                f"{plain[0]!r} has no boxes and other classes do, so being cropped gives an "
                "image's class away; ask about whole images with --no-boxes"
            )
        return asked


def _look_at(example: Example) -> tuple[bytes, Miniature] | str:
    """The file's digest and miniature, or why it has none."""
    try:
        data = example.read()
        return hashlib.sha256(data).digest(), miniature(data)
    except OSError as error:
        return f"cannot read the file: {error.strerror}"
    except (InputError, samovar_datasets.DatasetError) as error:
        return str(error)
