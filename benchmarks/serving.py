"""A real `samovar serve` on loopback, for the benchmarks of the service to measure."""

import base64
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil


@contextmanager
def service(model: str, database: str | None = None) -> Iterator[tuple[str, psutil.Process]]:
    """Gives its URL and its process. The database is a temporary one unless named."""
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("w") as file:
        log = Path(file.name)
        options = ["--port", "0", "--model", model]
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
