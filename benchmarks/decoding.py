"""Time decoding beside Pillow's plain path, and weigh it with many threads at once.

    python benchmarks/decoding.py

The photos are synthetic: smooth shapes under sensor-like noise. Linux only, for the memory figure.
"""

import io
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from samovar_model.images import decode

SIDE = 224
THREADS = 8
LARGEST: list[tuple[str, tuple[int, int], dict[str, object]]] = [
    ("JPEG", (16_320, 12_240), {}),
    ("JPEG", (16_320, 12_240), {"progressive": True}),
    ("PNG", (14_000, 11_000), {"compress_level": 1}),
    ("TIFF", (9_504, 6_336), {"compression": "tiff_lzw"}),
    ("WEBP", (8_192, 6_144), {"method": 0}),
]


def phone_photo() -> bytes:
    rng = np.random.default_rng(0)
    shapes = Image.fromarray(rng.integers(20, 235, (30, 40, 3), np.uint8)).resize((4000, 3000))
    pixels = np.asarray(shapes) + rng.integers(0, 16, (3000, 4000, 1), np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return save(Image.fromarray(pixels), "JPEG", quality=90, exif=exif)


def save(image: Image.Image, file_format: str, **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def ours(data: bytes) -> None:
    decode(data, min_side=SIDE).resize((SIDE, SIDE))


def plain(data: bytes) -> None:
    ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB").resize((SIDE, SIDE))


def compare_speed() -> None:
    data = phone_photo()
    seconds: dict[object, list[float]] = {ours: [], plain: []}
    for _ in range(9):
        for method in (ours, plain):
            start = time.process_time()
            method(data)
            seconds[method].append(time.process_time() - start)
    fast, slow = (1000 * statistics.median(times) for times in seconds.values())
    print(f"12-megapixel JPEG, {len(data) / 1e6:.1f} MB: {fast:.0f} ms against {slow:.0f} ms")
    print(f"  {slow / fast:.1f} times as fast as plain Pillow")


def peak_megabytes(data: bytes) -> float:
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(ours, [data] * THREADS))
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def weigh() -> None:
    print(f"Peak memory of a process in which {THREADS} threads decode at once")
    for file_format, size, options in LARGEST:
        data = save(Image.new("RGB", size, "teal"), file_format, **options)
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            peak = fresh.submit(peak_megabytes, data).result()
        name = file_format + " (progressive)" * ("progressive" in options)
        print(f"  {size[0] * size[1] / 1e6:3.0f}-megapixel {name}: {peak:.0f} MB")


if __name__ == "__main__":
    compare_speed()
    weigh()
