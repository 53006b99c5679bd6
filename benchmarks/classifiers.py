"""One new query to a large saved classifier, beside one to a small one, over HTTP.

    python benchmarks/classifiers.py [--model default] [--database URL]

Prints a Markdown table. The images are random, since their content does not change the time.
"""

import argparse
import io
import random
import statistics

import httpx
from PIL import Image

from serving import service, unseen

SIZES = [(5, 25), (100, 2000)]  # classes, examples
ROUNDS = 100


def picture(seed: int) -> bytes:
    blobs = Image.frombytes("RGB", (6, 6), random.Random(seed).randbytes(6 * 6 * 3))
    file = io.BytesIO()
    blobs.resize((224, 224)).save(file, "JPEG")
    return file.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="default")
    parser.add_argument("--database")
    args = parser.parse_args()

    times: dict[tuple[int, int], list[float]] = {size: [] for size in SIZES}
    with (
        service(args.model, database=args.database) as (url, _),
        httpx.Client(timeout=3600) as http,
    ):
        routes = {size: f"{url}/classifiers/benchmark-{size[0]}" for size in SIZES}
        for (n_classes, n_examples), route in routes.items():
            support = [
                {"label": n % n_classes, "image": unseen(picture(n))} for n in range(n_examples)
            ]
            http.put(route, json={"support": support}).raise_for_status()
        for seed in range(1 + ROUNDS):
            for size, route in routes.items():
                reply = http.post(
                    f"{route}/predict", json={"queries": [unseen(picture(10**6 + seed))]}
                )
                times[size].append(1000 * reply.raise_for_status().elapsed.total_seconds())
        for route in routes.values():
            http.delete(route)

    smallest = statistics.median(times[SIZES[0]][1:])
    print("| Classes | Examples | First query after a change | Later queries, median | Ratio |")
    print("|---|---|---|---|---|")
    for (n_classes, n_examples), (first, *later) in times.items():
        median = statistics.median(later)
        cells = f"{first:,.0f} ms | {median:.1f} ms | {median / smallest:.2f}"
        print(f"| {n_classes} | {n_examples:,} | {cells} |")


if __name__ == "__main__":
    main()
