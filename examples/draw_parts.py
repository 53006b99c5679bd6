"""Draw the inspection job of docs/guides/inspection.md: python examples/draw_parts.py FOLDER

The parts are brushed steel plates on a mat. The cartons each carry one small handling mark.
"""

import io
import math
import sys
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

Box = tuple[float, float, float, float]

SIDE = 896
DEFECTS = "scratch", "rust"
MARKS = "flammable", "recycle", "first_aid"


def plate(seed: int, defect: str | None = None, angle: float = 0) -> tuple[bytes, Box | None]:
    """A JPEG of a plate, and the box around its defect."""
    rng = Random(f"{seed} {defect}")
    part = _grain(rng, (176, 181, 188), streak=60).convert("RGBA")
    outline = Image.new("L", part.size)
    cut = ImageDraw.Draw(outline)
    cut.rounded_rectangle((130, 260, 766, 636), 60, fill=255)
    for x, y, radius in (210, 340, 26), (210, 556, 26), (640, 448, 62):
        cut.circle((x, y), radius, fill=0)
        ImageDraw.Draw(part).circle((x, y), radius + 7, fill=(120, 124, 131))

    flaw = Image.new("RGBA", part.size)
    x, y, pen = rng.uniform(320, 500), rng.uniform(330, 560), ImageDraw.Draw(flaw)
    if defect == "scratch":
        slope = rng.uniform(0.6, 2.5)
        across, down = 34 * math.cos(slope), 34 * math.sin(slope)
        pen.line([(x - across, y - down), (x + 3, y), (x + across, y + down)], (60, 62, 68), 3)
    elif defect == "rust":
        for _ in range(30):
            spot = rng.gauss(x, 8), rng.gauss(y, 8)
            pen.circle(spot, rng.uniform(2, 6), fill=(140, rng.randint(60, 90), 35, 210))
    part.alpha_composite(flaw.filter(ImageFilter.GaussianBlur(0.8)))
    part.putalpha(outline)

    pose = {"angle": angle + rng.uniform(-3, 3), "translate": (rng.gauss(0, 9), rng.gauss(0, 9))}
    part = part.rotate(**pose, resample=Image.Resampling.BICUBIC)
    picture = _grain(rng, (38, 62, 58), streak=1)
    picture.paste(part, mask=part)
    return _photo(rng, picture), _shares(flaw.rotate(**pose).getbbox())


def carton(seed: int, mark: str) -> tuple[bytes, Box | None]:
    """A JPEG of a carton's side, and the box around its mark."""
    rng = Random(f"{seed} {mark}")
    shade = rng.randint(-30, 30)
    picture = _grain(rng, (182 + shade, 146 + shade, 100 + shade), streak=12)
    pen = ImageDraw.Draw(picture)
    for _ in range(5):  # tape, and labels with bar codes
        x, y = rng.uniform(0, SIDE), rng.uniform(0, SIDE)
        pen.line([(x, 0), (x + rng.gauss(0, 60), SIDE)], (150, 112, 66), rng.randint(0, 40))
        pen.rectangle((x - 90, y - 50, x + 90, y + 50), fill=(238, 236, 228))
        for offset in rng.sample(range(-70, 70, 4), 20):
            pen.line([(x + offset, y - 30), (x + offset, y + 30)], "black", rng.randint(1, 3))

    x, y, r = rng.uniform(80, SIDE - 80), rng.uniform(80, SIDE - 80), rng.uniform(36, 50)
    if mark == "flammable":
        pen.regular_polygon((x, y, r), 4, 45, fill="white", outline=(200, 30, 30), width=6)
        pen.regular_polygon((x, y, r * 0.4), 3, fill="black")
    elif mark == "recycle":
        pen.circle((x, y), r, fill=(30, 130, 60))
        pen.regular_polygon((x, y, r * 0.7), 3, outline="white", width=6)
    else:
        pen.rounded_rectangle((x - r, y - r, x + r, y + r), 8, fill=(30, 130, 60))
        for across, down in (0.7 * r, 0.2 * r), (0.2 * r, 0.7 * r):
            pen.rectangle((x - across, y - down, x + across, y + down), fill="white")
    return _photo(rng, picture), _shares((x - r, y - r, x + r, y + r))


def _grain(rng: Random, colour: tuple[int, int, int], streak: int) -> Image.Image:
    noise = np.random.default_rng(rng.getrandbits(32)).normal(0, 6, (SIDE, SIDE // streak))
    streaks = np.asarray(Image.fromarray(noise.astype(np.float32)).resize((SIDE, SIDE)))
    return Image.fromarray((streaks[..., None] + colour).clip(0, 255).astype(np.uint8))


def _photo(rng: Random, picture: Image.Image) -> bytes:
    light, file = rng.uniform(0.9, 1.1), io.BytesIO()
    picture.point(lambda level: light * level).save(file, "JPEG", quality=90)
    return file.getvalue()


def _shares(pixels: Box | None) -> Box | None:
    return pixels and tuple(round(edge / SIDE, 3) for edge in pixels)


def main(folder: Path) -> None:
    files = {f"{job}/good/{n}.jpg": plate(n) for job in ("good-only", "mixed") for n in range(10)}
    files |= {f"mixed/{kind}/{n}.jpg": plate(n, kind) for kind in DEFECTS for n in range(2)}
    for n, defect in enumerate([None, "scratch", None, "rust"], 1):
        files[f"line/part-{n}.jpg"] = plate(100 + n, defect)
    marks = {f"marks/{mark}/{n}.jpg": carton(n, mark) for mark in MARKS for n in range(3)}
    files |= marks | {f"cartons/{n}.jpg": carton(100, mark) for n, mark in enumerate(MARKS, 1)}
    for name, (image, _) in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(image)
    rows = [
        ",".join([name, name.split("/")[1], *map(str, box)]) for name, (_, box) in marks.items()
    ]
    (folder / "marks.csv").write_text("\n".join(["file,label,left,top,right,bottom", *rows, ""]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
