"""Samovar's models beside their peers, on the same episodes: the table in the README.

    python benchmarks/accuracy.py DATA [--models best,default] [--peers siglip] [--names hidden]

DATA holds <domain>/<class>/<image>. Features are kept in the user's cache, beside training's, so
only the first run is slow.
"""

import argparse
import hashlib
from functools import cache
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import track
from scipy.special import softmax

from protocol import SETTINGS, Answers, Domains, measure
from samovar_model import Embedding, Predictor

NAMES = {
    "true": "the folders' names",
    "hidden": "names that mean nothing",
    "wrong": "each class under another's name",
    "only": "names, and no examples",
}
NAMES_WEIGHT = 0.35  # beside the probe; of those tried, the best log-loss on the training domains
console = Console(stderr=True)


def features(items, fingerprint, embed):
    """(images, D). Each image's are stored under the SHA-256 of its file."""
    folder = user_cache_path("samovar") / "features" / fingerprint
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{hashlib.sha256(item.read()).hexdigest()}.npy" for item in items]
    missing = [(item, path) for item, path in zip(items, paths, strict=True) if not path.exists()]
    batches = [missing[start : start + 32] for start in range(0, len(missing), 32)]
    for batch in track(batches, "Embedding", console=console, transient=True):
        for (_, path), row in zip(batch, embed([item.read() for item, _ in batch]), strict=True):
            np.save(partial := path.with_suffix(".partial.npy"), row)
            partial.replace(path)
    return np.stack([np.load(path) for path in paths])


def samovar(model, items, mode):
    """A shipped model or a bundle, through the same `classify` as the service."""
    predictor = Predictor(model, fit_cache_mb=0)
    if mode == "only" and not predictor.info.reads_text:
        return {}

    def embed(files):
        return [embedding.values for embedding in predictor.embed_each(files)]

    rows = features(items, predictor.info.features_fingerprint, embed)
    images = [Embedding(hashlib.sha256(row).digest(), row) for row in rows]

    def answer(episode):
        names = episode.names(mode)
        support = zip(episode.classes, episode.support, strict=True) if mode != "only" else []
        predictions = predictor.classify(
            [(names[number], images[image]) for number, image in support],
            [images[image] for image in episode.queries],
            classes=names,
        ).predictions
        return Answers(
            np.array([[p.probabilities[name] for name in names] for p in predictions]),
            np.array([p.novelty for p in predictions]),
            np.array([[name in p.candidates for name in names] for p in predictions]),
            np.array([p.unknown for p in predictions]),
        )

    return {f"`{model}`": answer}


def peers(family, items, mode):
    """A probe on `transformers`' features and, for SigLIP, the names alone and with the probe."""
    from peer import Peer, SiglipPeer, probe  # torch takes seconds to import

    peer = {"dinov2": Peer, "siglip": SiglipPeer}[family]()
    x = features(items, f"transformers-{peer.revision}", peer.embed)

    def by_examples(episode):
        fitted = probe(x[episode.support], episode.classes)
        return fitted.predict_log_proba(x[episode.queries])

    def by_names(episode):
        return x[episode.queries] @ np.stack([read(name) for name in episode.names(mode)]).T

    def by_both(episode):
        return by_examples(episode) + NAMES_WEIGHT * by_names(episode)

    def answering(rule):
        def answer(episode):
            logits = rule(episode)
            likeness = logits if mode == "only" else x[episode.queries] @ x[episode.support].T
            return Answers(softmax(logits, axis=1), novelty=-likeness.max(1))

        return answer

    if family == "dinov2":
        return {} if mode == "only" else {"DINOv2-small, probe": answering(by_examples)}
    read = cache(peer.read)
    alone = {"SigLIP 2, names only": answering(by_names)}
    if mode == "only":
        return alone
    both = {"SigLIP 2, probe and names": answering(by_both)}
    return {"SigLIP 2, probe": answering(by_examples)} | alone | both


def score(answer, domains, title):
    """figures[setting][domain][measure]"""
    figures = {setting: {} for setting in SETTINGS}
    for domain in track(domains.images, title, console=console, transient=True):
        for setting in SETTINGS:
            episodes = domains.episodes(domain, setting)
            figures[setting][domain] = measure(episodes, [answer(e) for e in episodes])
    return figures


def table(scores, domains):
    """Markdown, with means over the domains, as 1-shot / 5-shot / uneven."""

    def mean(by_domain, column):
        values = [by_domain[d][column] for d in domains if column in by_domain[d]]
        return f"{np.mean(values):.{3 if column == 'Log-loss' else 1}f}" if values else "–"

    found = [figures for s in scores.values() for row in s.values() for figures in row.values()]
    columns = list(max(found, key=len))
    rows = [["", *columns], ["---"] * (1 + len(columns))]
    for name, figures in scores.items():
        rows.append([name, *(" / ".join(mean(f, c) for f in figures.values()) for c in columns)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows).replace("– / – / –", "–")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", default="best,accurate,default,fast", help="names or folders")
    parser.add_argument("--peers", default="siglip,dinov2", help="either, both, or '' for none")
    parser.add_argument("--names", choices=NAMES, default="true", help=str(NAMES))
    parser.add_argument("--by-domain", action="store_true", help="add a table for each domain")
    args = parser.parse_args()

    domains, scores = Domains(args.data), {}
    for contenders, chosen in (samovar, args.models), (peers, args.peers):
        for which in filter(None, chosen.split(",")):
            for name, answer in contenders(which, domains.items, args.names).items():
                scores[name] = score(answer, domains, name)
    if not scores:
        parser.error("none of these reads names")
    print(f"{' / '.join(SETTINGS)}, with {NAMES[args.names]}\n\n{table(scores, domains.images)}")
    for domain in domains.images if args.by_domain else ():
        print(f"\n{domain}\n\n{table(scores, [domain])}")


if __name__ == "__main__":
    main()
