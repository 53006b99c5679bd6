"""A plan fixes the examples, questions and episodes, so that every model meets the same ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Literal

import numpy as np

from samovar_model.evaluation import episodes
from samovar_model.evaluation.dataset import Picture, Sifter, Source
from samovar_model.evaluation.episodes import Episode, Indices
from samovar_model.evaluation.results import Example, Skipped

_USUAL_SHOTS = 5
_SHOTS = (1, 2, 3, 5, 10, 20)
_LARGEST_EXTRA_SUPPORT = 1000


@dataclass(frozen=True)
class Plan:
    protocol: Literal["cross_validation", "shots", "test"]
    examples: list[Example]
    questions: list[Example]
    shots: int
    episodes: list[Episode]
    by_shots: dict[int, list[Episode]]  # at 0 shots, only names are known
    shares_images: bool  # whether the questions also serve as examples


@dataclass(frozen=True)
class Planner:
    sifter: Sifter
    shots: int | None
    whole: bool  # ask about whole images rather than their boxes
    thorough: bool  # repeat the episodes, and try other numbers of shots

    def within(self, source: Source) -> Plan:
        """The folder is its own test set."""
        self._choose_shots(source.sizes, len(source.sizes))  # fail before the work
        pictures = self.sifter.distinct(*self.sifter.readable(source))
        sizes = _sizes(pictures)
        shots = self._choose_shots(sizes, len(source.sizes))
        needed = 2 if self.shots is None else shots + 1
        for label in source.found.classes:
            if sizes[label] < needed:
                message = f"the class needs {needed} distinct images and has {sizes[label]}"
                if self.shots is None and sizes[label]:
                    message += ", so it serves only as an example"
                self.sifter.skipped.append(Skipped(name=label, code="small_class", message=message))
        if self.shots is not None:
            pictures = [picture for picture in pictures if sizes[picture.example.label] >= needed]

        asked = self.sifter.questions(pictures, whole=self.whole)
        question = np.full(len(pictures), -1)
        question[list(asked)] = range(len(asked))
        classes = _class_numbers(pictures)
        originals = np.array([picture.original for picture in pictures])

        def fair(drawn: list[Episode]) -> list[Episode]:
            """Never ask about a picture that is in the support, or a class that is not."""
            kept = []
            for support, queries, draw in drawn:
                queries = queries[~np.isin(originals[queries], originals[support])]
                if len(support):
                    queries = queries[np.isin(classes[queries], classes[support])]
                kept.append(Episode(support, question[queries][question[queries] >= 0], draw))
            return [episode for episode in kept if len(episode.queries)]

        large = [images for images in _by_class(classes) if len(images) > shots]
        by_shots = {
            k: fair(episodes.draw(large, k, np.random.default_rng(k), repeat=self.thorough))
            for k in self._shots_to_try(shots, min(map(len, large)) - 1, len(large))
        }
        if self.shots is None:
            rng = np.random.default_rng(0)
            main = fair(episodes.folds(classes, originals, rng, repeat=self.thorough))
            main = [episode for episode in main if len(episode.support)]
        else:
            main = by_shots[shots]
        if not main:
            raise self.sifter.too_few("evaluating needs examples from several distinct pictures")
        protocol: Literal["cross_validation", "shots"]
        protocol = "cross_validation" if self.shots is None else "shots"
        examples = [picture.example for picture in pictures]
        return Plan(protocol, examples, list(asked.values()), shots, main, by_shots, True)

    def with_test(self, source: Source, test: Source) -> Plan:
        """The support set is taken as it is, copies and all, as `classify` would take it."""
        support, held_out = self.sifter.readable(source, test)
        held_out = self.sifter.distinct(self.sifter.unseen(held_out, support), exact=True)
        if not support or not held_out:
            raise self.sifter.too_few(f"{(test if support else source).name} has no image to use")
        examples = [picture.example for picture in support]
        questions = list(self.sifter.questions(held_out, whole=self.whole).values())
        if self.shots is None:
            everything = Episode(np.arange(len(examples)), np.arange(len(questions)), 0)
            fewest = min(_sizes(support).values())
            return Plan("test", examples, questions, fewest, [everything], {}, False)

        classes = _by_class(_class_numbers(support))
        if short := [label for label, size in _sizes(support).items() if size < self.shots]:
            self.sifter.notes.append(f"{', '.join(short[:6])}: fewer than {self.shots} examples")
        by_shots = {
            k: episodes.draw_for_test(
                classes, k, len(questions), np.random.default_rng(k), repeat=self.thorough
            )
            for k in self._shots_to_try(self.shots, self.shots, len(classes))
        }
        return Plan("shots", examples, questions, self.shots, by_shots[self.shots], by_shots, False)

    def _choose_shots(self, sizes: Counter[str], n_classes: int) -> int:
        """The shots asked for, or up to five; a few stray, tiny classes do not drag that down."""
        needed = 2 if self.shots is None else self.shots + 1
        usable = [size for size in sizes.values() if size >= needed]
        if len(usable) < min(2, n_classes):
            what = "two classes with" if n_classes > 1 else "a class with"
            message = f"evaluating needs {what} at least {needed} distinct images each"
            found = ", ".join(f"{label} has {size}" for label, size in sizes.most_common(3))
            raise self.sifter.too_few(f"{message}; {found}" if found else message)
        if self.shots is not None:
            return self.shots
        typical = min(_USUAL_SHOTS, median_low(usable))
        return min(_USUAL_SHOTS, min(size for size in usable if size >= typical) - 1)

    def _shots_to_try(self, shots: int, available: int, n_classes: int) -> list[int]:
        """Fewer shots than `shots`, and, unless told a number, more where that is quick."""
        if not self.thorough:
            return [shots]
        affordable = min(available, _LARGEST_EXTRA_SUPPORT // n_classes)
        most = max(shots, affordable) if self.shots is None else shots
        return sorted({0, shots, *(k for k in _SHOTS if k <= most)})


def _sizes(pictures: Sequence[Picture]) -> Counter[str]:
    return Counter(picture.example.label for picture in pictures)


def _class_numbers(pictures: Sequence[Picture]) -> Indices:
    numbers = {label: number for number, label in enumerate(_sizes(pictures))}
    return np.array([numbers[picture.example.label] for picture in pictures])


def _by_class(classes: Indices) -> list[Indices]:
    return [np.flatnonzero(classes == number) for number in range(classes.max() + 1)]
