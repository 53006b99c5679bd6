"""`samovar sort`: a second run beside the first, and Ray Data beside one process.

    python benchmarks/sorting.py DATA [--images 10000] [--ray]     DATA holds <class>/<image>

The pile repeats the images of ten classes, each time as a file that no cache has met.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import samovar_datasets
from samovar_model.backbones import usable_cores


def sort(home, model, *flags):
    """Its seconds by the clock, and of CPU."""
    command = [sys.executable, "-m", "samovar_cli", "sort", "support", "pile", "--model", model]
    started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*command, *flags], cwd=home, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return time.perf_counter() - started, used


def lay_out(data, home, count):
    classes = dict(islice(samovar_datasets.read(data).classes.items(), 10))
    for label, items in classes.items():
        (home / "support" / label).mkdir(parents=True)
        for item in items[:3]:
            shutil.copy(item.path, home / "support" / label)
    (home / "pile").mkdir()
    rest = [item for items in classes.values() for item in items[3:]]
    for number, item in enumerate(islice(cycle(rest), count)):
        (home / f"pile/{number}{item.path.suffix}").write_bytes(item.read() + os.urandom(8))
    return classes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--model", default="default")
    parser.add_argument("--ray", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        classes = lay_out(args.data, home := Path(folder), args.images)
        first = sort(home, args.model, "--into", "sorted")
        for number, (label, items) in enumerate(classes.items()):
            (home / "sorted" / label).mkdir(exist_ok=True)
            shutil.copy(items[3].path, home / "sorted" / label / f"mine-{number}.jpg")
        second = sort(home, args.model, "--into", "sorted")
        for name, (seconds, used) in {"First run": first, "Second run": second}.items():
            print(f"{name}: {seconds:.1f} s, {used:.1f} s of CPU", flush=True)
        print(f"Second against first: {second[0] / first[0]:.3f}", flush=True)
        if args.ray:
            seconds, _ = sort(home, args.model, "--parquet", "rows")
            share = first[0] / seconds
            print(f"Ray Data on {usable_cores()} cores: {seconds:.1f} s, {share:.0%} of the rate")


if __name__ == "__main__":
    main()
