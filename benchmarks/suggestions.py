"""Accuracy against the number of labels: the service's suggestions beside random choice.

    python benchmarks/suggestions.py DATA [--url URL]        DATA holds <domain>/<class>/<image>

A trial takes up to 10 classes of one domain. Each gives one first example, 10 test images, and the
rest for the unlabelled pool. Labels are then added five at a time.
"""

import argparse
import random
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from samovar_client import SamovarClient
from samovar_model.folders import class_folders
from serving import service

ROUNDS, STEP, TRIALS = 10, 5, 3


def trial(classifier, classes, seed, suggested):
    rng = random.Random(seed)
    first, test, pool = {}, {}, {}
    for label in rng.sample(sorted(classes), min(10, len(classes))):
        images = rng.sample(classes[label], len(classes[label]))
        first[label] = images[0]
        test |= dict.fromkeys(images[1:11], label)
        pool |= dict.fromkeys(images[11:], label)

    def accuracy():
        answers = zip(classifier.classify(test.keys()).predictions, test.values(), strict=True)
        return 100 * np.mean([answer.label == label for answer, label in answers])

    classifier.replace(first)
    curve = [accuracy()]
    for _ in range(ROUNDS):
        unlabelled = list(pool)
        if suggested:
            picks = [unlabelled[s.index] for s in classifier.suggest(unlabelled, count=STEP)]
        else:
            picks = rng.sample(unlabelled, STEP)
        classifier.add([(pool.pop(image), image) for image in picks])
        curve.append(accuracy())
    classifier.delete()
    return curve


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--url", help="a running service; by default one is started")
    args = parser.parse_args()
    domains = [class_folders(path) for path in sorted(args.data.iterdir()) if path.is_dir()]
    running = nullcontext((args.url, None)) if args.url else service("default")
    with running as (url, _), SamovarClient(url) as client:
        classifier = client.classifier("suggestions-benchmark")
        chance, ours = (
            np.mean([trial(classifier, d, seed, how) for d in domains for seed in range(TRIALS)], 0)
            for how in (False, True)
        )
    added = STEP * np.arange(ROUNDS + 1)
    needed = np.interp(chance, np.maximum.accumulate(ours), added, right=np.nan)
    print("| Labels added |", " | ".join(map(str, added)), "|\n|---" + "|---" * len(added) + "|")
    for name, values in [
        ("Random, %", chance),
        ("Suggested, %", ours),
        ("Labels to match", needed),
    ]:
        print(f"| {name} |", " | ".join(f"{value:.1f}" for value in values), "|")


if __name__ == "__main__":
    main()
