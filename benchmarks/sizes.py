"""Whether confidence holds with many examples, with many classes, and for a rare class.

    python benchmarks/sizes.py DEEP DATA [DATA ...] [--models best,default,fast]

DEEP holds <class>/<image>, 220 images a class. DATA holds <domain>/<class>/<image>: 30 images a
class in the first, and 10 in any others, which only make up the number of classes. The peer is a
logistic probe on the model's own features.
"""

import argparse
import hashlib
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import samovar_datasets
from accuracy import features
from protocol import UNEVEN_SHOTS
from samovar_model import Embedding, Predictor

DEPTH, FOLD = 220, 20  # each of DEEP's images is a query once
N_SHOT = 5  # and as many queries, where the classes are many


class Contenders:
    """An episode maps each class's name to its examples' and its queries' features."""

    def __init__(self, model):
        self.predictor = Predictor(model, fit_cache_mb=0)

    def read(self, folder, most):
        classes = samovar_datasets.read(folder).classes
        return {name: features(self.predictor, items[:most]) for name, items in classes.items()}

    def samovar(self, episode, use_names=False):
        def image(row):
            return Embedding(hashlib.sha256(row).digest(), row)

        support = [(name, image(row)) for name, (rows, _) in episode.items() for row in rows]
        queries = [image(row) for _, rows in episode.values() for row in rows]
        answers = self.predictor.classify(support, queries, use_names=use_names).predictions
        return np.array([[answer.probabilities[name] for name in episode] for answer in answers])

    def named(self, episode):
        return self.samovar(episode, use_names=True)

    def probe(self, episode):
        shown, asked = zip(*episode.values(), strict=True)
        classes = np.repeat(np.arange(len(shown)), [len(rows) for rows in shown])
        fitted = LogisticRegression(C=1000, max_iter=1000).fit(normalize(np.concat(shown)), classes)
        return fitted.predict_proba(normalize(np.concat(asked)))


def outcomes(answer, episodes):
    """For each query: is it right, the confidence, the truth's probability, its class's shots."""
    rows = []
    for episode in episodes:
        p = answer(episode)
        shots, asked = np.array([[len(part) for part in parts] for parts in episode.values()]).T
        truth = np.repeat(np.arange(len(episode)), asked)
        rows.append([p.argmax(1) == truth, p.max(1), p[np.arange(len(p)), truth], shots[truth]])
    return np.concat(rows, axis=1)


def calibration(correct, confidence, likelihood, _):
    gaps, _ = np.histogram(confidence.clip(max=1), 10, (0, 1), weights=correct - confidence)
    error, log_loss = np.abs(gaps).sum() / len(correct), -np.log(likelihood.clip(1e-9)).mean()
    return f"{100 * correct.mean():.1f} / {log_loss:.3f} / {100 * error:.1f}"


def recall(correct, _, __, shots):
    return " / ".join(f"{100 * correct[shots == n].mean():.0f}" for n in np.unique(shots))


def rare(correct, confidence, likelihood, shots):
    """The one-example class's recall and probability, and how often it is lost with no doubt."""
    figures = correct, likelihood, (correct == 0) & (confidence > 0.9)
    return " / ".join(f"{100 * values[shots == 1].mean():.0f}" for values in figures)


def many_examples(classes, n_shot):
    for start in range(0, DEPTH, FOLD):
        turned = {name: np.roll(rows, -start, axis=0) for name, rows in classes.items()}
        yield {name: (rows[FOLD : FOLD + n_shot], rows[:FOLD]) for name, rows in turned.items()}


def many_classes(first, others, n_way, n_episodes):
    rng = np.random.default_rng(0)
    for _ in range(n_episodes):
        names = [*rng.permutation(list(first)), *rng.permutation(sorted(others.keys() - first))]
        pool = others | first
        yield {str(name): deal(pool[name], N_SHOT, N_SHOT, rng) for name in names[:n_way]}


def uneven(domains):
    rng = np.random.default_rng(0)
    for classes in domains * 10:
        names = rng.permutation(list(classes))[:10]
        yield {str(n): deal(classes[n], rng.choice(UNEVEN_SHOTS), 10, rng) for n in names}


def among_look_alikes(domains):
    """Each class in turn has one example, beside 20 of its nearest class and 20 of another."""
    rng = np.random.default_rng(0)
    for classes in domains:
        names, means = list(classes), normalize([rows.mean(0) for rows in classes.values()])
        for likeness in means @ means.T:
            own, nearest, *rest = np.argsort(-likeness)
            shots = {own: 1, nearest: 20, rng.choice(rest): 20}
            yield {names[n]: deal(classes[names[n]], k, 10, rng) for n, k in shots.items()}


def leopard(classes):
    shots = {"fox": 20, "whale": 20, "leopard": 1}
    return [{name: (classes[name][:n], classes[name][20:30]) for name, n in shots.items()}]


def deal(rows, n_shot, n_query, rng):
    return np.split(rng.permutation(rows)[: n_shot + n_query], [n_shot])


def trials(contenders, deep, data):
    """Each row of the table: its episodes, and what is measured on them."""
    deep = contenders.read(deep, DEPTH)
    domains, *more = (
        [contenders.read(domain, most) for domain in sorted(root.iterdir()) if domain.is_dir()]
        for root, most in zip(data, [30] + [2 * N_SHOT] * (len(data) - 1), strict=True)
    )
    first = {name: rows for classes in domains for name, rows in classes.items()}
    others = {name: rows for root in more for classes in root for name, rows in classes.items()}
    rows = {f"{n} shots": (many_examples(deep, n), calibration) for n in (50, 200)}
    for n_way, n_episodes in (100, 3), (400, 1):
        if len(first | others) >= n_way:
            rows[f"{n_way} classes"] = many_classes(first, others, n_way, n_episodes), calibration
    rows["Recall by examples"] = uneven(domains), recall
    rows["One among look-alikes"] = among_look_alikes(domains), rare
    if {"fox", "whale", "leopard"} <= first.keys():
        rows["One leopard"] = leopard(first), rare
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("deep", type=Path)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--models", default="best,default,fast", help="names or folders")
    args = parser.parse_args()
    for model in args.models.split(","):
        contenders = Contenders(model)
        columns = {f"`{model}`": contenders.samovar, "Probe": contenders.probe}
        if contenders.predictor.info.reads_text:
            columns = {f"`{model}`, with names": contenders.named} | columns
        print(f"\n| | {' | '.join(columns)} |\n|---{'|---' * len(columns)}|")
        for title, (episodes, measure) in trials(contenders, args.deep, args.data).items():
            episodes = list(episodes)
            cells = [measure(*outcomes(answer, episodes)) for answer in columns.values()]
            print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
