"""Peak memory of `samovar classify` on 100 tiny files and on many, in one folder.

python benchmarks/classify_memory.py [--files 100000] [--url URL]

It uses the tests' tiny model, so that a large backbone does not hide what the files cost.
"""

import argparse
import os
import random
import sys
import tempfile
from pathlib import Path

from PIL import Image

TINY_MODEL = Path(__file__).parents[1] / "tests/fixtures/bundle-v1"


def fill(folder: Path, count: int) -> Path:
    folder.mkdir(parents=True)
    for number in range(count):
        pixels = random.Random(f"{folder.name}{number}").randbytes(8 * 8 * 3)
        Image.frombytes("RGB", (8, 8), pixels).save(folder / f"IMG_{number:06}.png")
    return folder


def peak_megabytes(*arguments: str | Path) -> float:
    command = [sys.executable, "-m", "samovar_cli", "classify", *map(str, arguments)]
    discard = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    process = os.posix_spawn(sys.executable, command, os.environ, file_actions=discard)
    _, status, usage = os.wait4(process, 0)
    if status:
        sys.exit("samovar classify failed")
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--url", help="measure the command as a client of this service")
    args = parser.parse_args()
    where = ["--url", args.url] if args.url else ["--model", TINY_MODEL]
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for colour in ("red", "green", "blue"):
            (root / "support" / colour).mkdir(parents=True)
            Image.new("RGB", (8, 8), colour).save(root / "support" / colour / "1.png")
        folders = fill(root / "few", 100), fill(root / "many", args.files)
        for output in ("table", "json", "csv"):
            few, many = (
                peak_megabytes(root / "support", folder, "--format", output, *where)
                for folder in folders
            )
            print(f"{output:5}  100 files: {few:.0f} MB  {args.files:,} files: {many:.0f} MB")


if __name__ == "__main__":
    main()
