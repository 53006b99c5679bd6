"""A real `samovar serve` on loopback, and how the benchmarks ask it and time it."""

import base64
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

http = httpx.Client(timeout=600)


@contextmanager
def service(
    model: str, *flags: str, database: str | None = None
) -> Iterator[tuple[str, psutil.Process]]:
    """Gives its URL and its process. The database is a temporary one unless named."""
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("w") as file:
        log = Path(file.name)
        options = ["--port", "0", "--model", model, *flags]
        options += ["--database", database or f"sqlite:///{scratch}/classifiers.db"]
        process = subprocess.Popen(
            [sys.executable, "-m", "samovar_cli", "serve", *options], stderr=file
        )
        try:
            while "serving on " not in log.read_text():
                if process.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.05)
            url = log.read_text().partition("serving on ")[2].partition('"')[0]
            yield url, psutil.Process(process.pid)
        finally:
            process.terminate()
            process.wait()


def unseen(image: bytes) -> str:
    """The same picture as base64, in a file that no cache has met."""
    return base64.b64encode(image + os.urandom(8)).decode()


def ask(url, support, queries, encode_support=unseen):
    examples = [{"label": label, "image": encode_support(image)} for label, image in support]
    body = {"support": examples, "queries": [unseen(image) for image in queries]}
    http.post(f"{url}/episodes/predict", json=body).raise_for_status()


def medians(rounds, **contenders):
    return {name: statistics.median(t) for name, t in turns(rounds, **contenders).items()}


def turns(rounds, **contenders):
    """Each contender's times. They take turns, so that all meet the same machine."""
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            time.sleep(0.05)  # torch's threads spin for a moment after their work
            started = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - started)
    return times
