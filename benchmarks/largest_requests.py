"""The service's peak memory under the largest requests that the default limits allow.

    python benchmarks/largest_requests.py [--model default] [--at-once 3] [--only WORD]

Prints a Markdown table; each row has a new service. Linux only, for the memory figure.
"""

import argparse
import io
import json
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
from PIL import Image

from classifiers import picture
from samovar_server import Settings
from serving import service, unseen

LIMITS = Settings().limits


def small_images(n_classes: int, n_examples: int, n_queries: int, padded_to: int = 0) -> bytes:
    images = [unseen(picture(n).ljust(padded_to)) for n in range(n_examples + n_queries)]
    support = [{"label": n % n_classes, "image": images[n]} for n in range(n_examples)]
    return json.dumps({"support": support, "queries": images[n_examples:]}).encode()


def phone_photos() -> bytes:
    """12-megapixel JPEGs of noise, as many as fit."""
    file = io.BytesIO()
    pixels = np.random.default_rng(0).integers(0, 256, (3000, 4000, 3), np.uint8)
    Image.fromarray(pixels).save(file, "JPEG", quality=70)
    count = LIMITS.max_body_bytes // (len(unseen(file.getvalue())) + 100)
    support = [{"label": n % 5, "image": unseen(file.getvalue())} for n in range(count - 1)]
    return json.dumps({"support": support, "queries": [unseen(file.getvalue())]}).encode()


def most_of_everything() -> bytes:
    n_queries = LIMITS.max_probabilities // LIMITS.max_classes
    size = (LIMITS.max_body_bytes // LIMITS.max_images - 100) * 3 // 4
    return small_images(LIMITS.max_classes, LIMITS.max_images - n_queries, n_queries, size)


REQUESTS: dict[str, Callable[[], bytes]] = {
    "A full body of 12-megapixel photos": phone_photos,
    "1,000 classes, 5,000 examples, 100 queries": lambda: small_images(1000, 5000, 100),
    "The most bytes, images, classes and probabilities": most_of_everything,
}


def measure(model: str, body: bytes, at_once: int) -> str:
    with service(model) as (url, process), ThreadPoolExecutor(at_once) as pool:
        route, waits = f"{url}/episodes/predict", []
        sent = [pool.submit(httpx.post, route, content=body, timeout=None) for _ in range(at_once)]
        while not all(request.done() for request in sent):
            waits.append(httpx.get(f"{url}/health", timeout=60).elapsed.total_seconds())
            time.sleep(0.1)
        for request in sent:
            request.result().raise_for_status()
        status = Path(f"/proc/{process.pid}/status").read_text()
    peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024
    return f"{len(body) / 1e6:.0f} MB | {peak / 1e6:,.0f} MB | {max(waits):.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="default")
    parser.add_argument("--at-once", type=int, default=3)
    parser.add_argument("--only", default="", help="run the rows with this word")
    args = parser.parse_args()
    print(f"| {args.at_once} at once | Body | Peak memory | Slowest `/health` |\n|---|---|---|---|")
    for name, build in REQUESTS.items():
        if args.only in name:
            print(f"| {name} | {measure(args.model, build(), args.at_once)} |", flush=True)


if __name__ == "__main__":
    main()
