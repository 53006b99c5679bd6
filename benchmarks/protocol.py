"""The episodes and measures of docs/background/accuracy.md. Images are numbered across domains."""

import random
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

import samovar_datasets

NEAR, FAR = -1, -2  # the truth of a stranger: another class of the domain, or another domain
N_STRANGERS = 10  # of each kind


class Setting(NamedTuple):
    n_episodes: int  # for each domain
    n_way: int | None  # None draws from 2 to 20
    n_shot: int | None  # None draws each class's from UNEVEN_SHOTS
    n_query: int


SETTINGS = {
    "1-shot": Setting(50, 5, 1, 10),
    "5-shot": Setting(50, 5, 5, 10),
    "uneven": Setting(20, None, None, 5),
}
UNEVEN_SHOTS = (1, 2, 3, 5, 10, 20)
LEAST_CLASSES, LEAST_IMAGES = 5, 25


@dataclass(frozen=True)
class Episode:
    labels: list[str]  # a class is its place here
    support: np.ndarray  # (S,) images
    classes: np.ndarray  # (S,)
    queries: np.ndarray  # (Q,) images
    truth: np.ndarray  # (Q,) a class, NEAR or FAR

    def names(self, mode):
        """What a contender is told that the classes are called."""
        if mode == "hidden":
            return [f"c{n}" for n in range(len(self.labels))]
        return self.labels[1:] + self.labels[:1] if mode == "wrong" else self.labels


@dataclass(frozen=True)
class Answers:
    probabilities: np.ndarray  # (Q, N)
    novelty: np.ndarray  # (Q,)
    candidates: np.ndarray | None = None  # (Q, N) booleans
    unknown: np.ndarray | None = None  # (Q,)


class Domains:
    """A folder of <domain>/<class>/<image>."""

    def __init__(self, root):
        self.items, self.images = [], {}  # images[domain][label] are places in `items`
        for folder in sorted(path for path in root.iterdir() if path.is_dir()):
            self.images[folder.name] = classes = {}
            for label, items in sorted(samovar_datasets.read(folder).classes.items()):
                if len(items) >= LEAST_IMAGES:
                    classes[label] = range(len(self.items), len(self.items) + len(items))
                    self.items += sorted(items, key=lambda item: item.name)
            if len(classes) < LEAST_CLASSES:
                raise SystemExit(
                    f"{folder} needs {LEAST_CLASSES} classes of {LEAST_IMAGES} images."
                )
        if len(self.images) < 2:
            raise SystemExit(f"{root} needs two domains, each to be the other's strangers.")

    def episodes(self, domain, setting):
        rng = random.Random(f"{domain} {setting}")
        shape = SETTINGS[setting]
        return [self._draw(domain, shape, rng) for _ in range(shape.n_episodes)]

    def _draw(self, domain, shape, rng):
        pool = self.images[domain]
        chosen = rng.sample(list(pool), shape.n_way or rng.randint(2, min(20, len(pool))))
        shown, asked = [], []  # of (image, label)
        for label in chosen:
            n_shot = shape.n_shot or rng.choice(UNEVEN_SHOTS)
            for n, image in enumerate(rng.sample(pool[label], n_shot + shape.n_query)):
                (shown if n < n_shot else asked).append((image, label))

        rest = list(chain.from_iterable(pool[label] for label in pool if label not in chosen))
        asked += [(image, NEAR) for image in rng.sample(rest, min(N_STRANGERS, len(rest)))]
        elsewhere = [list(other.values()) for other in self.images.values() if other is not pool]
        asked += [(rng.choice(rng.choice(rng.choice(elsewhere))), FAR) for _ in range(N_STRANGERS)]

        rng.shuffle(shown)
        rng.shuffle(asked)
        labels = list(dict.fromkeys(label for _, label in shown))
        number = {label: n for n, label in enumerate(labels)} | {NEAR: NEAR, FAR: FAR}
        support, queries = ([(i, number[label]) for i, label in part] for part in (shown, asked))
        return Episode(labels, *np.transpose(support), *np.transpose(queries))


def measure(episodes, answers):
    """One domain's figures in one setting. Shares are in percent."""
    pairs = list(zip(episodes, answers, strict=True))

    def of_known(pick):
        """For each query of a listed class, what `pick(answers, rows, truth)` takes."""
        return np.concat([pick(a, e.truth >= 0, e.truth[e.truth >= 0]) for e, a in pairs])

    correct = of_known(lambda a, rows, truth: a.probabilities[rows].argmax(1) == truth)
    confidence = of_known(lambda a, rows, _: a.probabilities[rows].max(1))
    likelihood = of_known(lambda a, rows, truth: a.probabilities[rows, truth])
    gaps, _ = np.histogram(confidence.clip(max=1), 10, (0, 1), weights=correct - confidence)
    figures = {
        "Accuracy": 100 * correct.mean(),
        "Log-loss": -np.log(likelihood.clip(1e-9)).mean(),
        "Calibration error": 100 * np.abs(gaps).sum() / len(correct),
    }
    for name, kind in ("Near AUROC", NEAR), ("Far AUROC", FAR):
        if areas := [_auroc(e.truth, a.novelty, kind) for e, a in pairs if kind in e.truth]:
            figures[name] = 100 * np.mean(areas)
    if answers[0].candidates is not None:
        caught = np.concat([a.unknown[e.truth == FAR] for e, a in pairs])
        figures |= {
            "Coverage": 100 * of_known(lambda a, rows, truth: a.candidates[rows, truth]).mean(),
            "False unknown": 100 * of_known(lambda a, rows, _: a.unknown[rows]).mean(),
            "Far caught": 100 * caught.mean(),
        }
    return figures


def _auroc(truth, novelty, kind):
    rows = (truth >= 0) | (truth == kind)
    return roc_auc_score(truth[rows] == kind, novelty[rows])
