"""Draw the example images, which are ours to share: python examples/draw.py

Lengths are in hundredths of the picture. A thing stands at (0, 0), and y points up.
"""

import math
import shutil
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from random import Random

from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageOps

# The playground has a copy of its own, since a link would not survive a checkout on Windows.
PLAYGROUND = Path(__file__).parents[1] / "server/samovar_server/playground/example"

SIDE = 1024  # drawn at this size, then reduced to smooth the edges
GLAZES = ["#2a62a8", "#c8402f", "#f1ece0", "#2f8f7a", "#e9b43a", "#7b5aa6"]
METALS = ["#d9a531", "#b9c0c9", "#c8703c", "#b8342c", "#c4a052", "#dcae4a"]
WALLS = ["#f3e3c8", "#cfe0e6", "#c9d6bd", "#f0d5cf", "#dcd6e8", "#e4e1da"]
TABLES = ["#b98a5a", "#e9e4da", "#7d5a42", "#8fa3ad", "#d2b48c"]
GOLD, TEA, WOOD = "#e8c060", "#8a4214", "#3d2a20"

Point = tuple[float, float]


def curve(points: Sequence[Point]) -> list[Point]:
    """Round a polyline by cutting its corners again and again (Chaikin, 1974)."""
    path = list(points)
    for _ in range(6):
        cuts = [
            (x0 + t * (x1 - x0), y0 + t * (y1 - y0))
            for (x0, y0), (x1, y1) in pairwise(path)
            for t in (0.25, 0.75)
        ]
        path = [path[0], *cuts, path[-1]]
    return path


def lit(colour: str) -> Image.Image:
    """One row of pixels across a glossy cylinder that is lit from the left."""
    angles = [math.asin(x / 128 - 1) + 0.5 for x in range(256)]
    light = [45 + 125 * max(math.cos(a), 0) + 70 * math.exp(-50 * a * a) for a in angles]
    row = Image.frombytes("L", (256, 1), bytes(map(int, light)))
    return ImageOps.colorize(row, "black", "white", mid=colour, midpoint=160)


class Sketch:
    """One thing on a transparent sheet, in a size, place and build of its own."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.sheet = Image.new("RGBA", (SIDE, SIDE))
        self.pen = ImageDraw.Draw(self.sheet)
        self.unit = SIDE / 100 * random.uniform(0.8, 1.04)
        self.width = random.uniform(0.8, 1.1)
        self.foot = SIDE * random.uniform(0.47, 0.53), SIDE * random.uniform(0.84, 0.89)

    def at(self, x: float, y: float) -> Point:
        return self.foot[0] + x * self.unit * self.width, self.foot[1] - y * self.unit

    def oval(self, colour: str, x: float, y: float, rx: float, ry: float) -> None:
        self.pen.ellipse([self.at(x - rx, y + ry), self.at(x + rx, y - ry)], colour)

    def lathe(self, colour: str, *profile: Point, band: Point = (0, 0)) -> None:
        """Turn a (radius, height) profile into a solid, as a pile of discs seen from above."""
        body, gilt, disc = lit(colour), lit(GOLD), Image.new("L", (512, 512))
        ImageDraw.Draw(disc).ellipse((0, 0, 511, 511), 255)
        for radius, y in curve(profile):
            left, top = map(round, self.at(-radius, y + radius / 5))
            right, bottom = map(round, self.at(radius, y - radius / 5))
            size = right - left + 1, bottom - top + 1
            paint = gilt if band[0] < y < band[1] else body
            self.sheet.paste(paint.resize(size), (left, top), disc.resize(size))

    def tube(self, colour: str, start: float, end: float, *points: Point) -> None:
        """A handle or a spout, whose radius goes from `start` to `end`."""
        path, tones = curve(points), lit(colour)
        for step in range(12):  # ever thinner and lighter strokes make it round
            tone = "#" + tones.crop((250 - 13 * step, 0, 251 - 13 * step, 1)).tobytes().hex()
            for i, (x, y) in enumerate(path):
                radius = start + (end - start) * i / len(path)
                inset = radius * step / 13
                self.oval(tone, x - inset / 4, y + inset / 3, radius - inset, radius - inset)

    def mouth(self, colour: str, y: float, radius: float) -> None:
        self.oval(GOLD, 0, y, radius + 0.3, radius / 5 + 0.3)
        self.oval(colour, 0, y, radius - 0.7, radius / 5 - 0.5)
        self.oval(TEA, 0, y - 0.7, radius * 0.85, radius / 5 - 1.3)


def cup(s: Sketch, colour: str) -> None:
    top, base = s.random.uniform(32, 54), s.random.uniform(16, 26)
    foot = 8 if top < 44 else 2
    if top < 44:  # a tall one is a mug, and has no saucer
        s.lathe(colour, (16, 2), (30, 3), (37, 8))
        s.oval(GOLD, 0, 8, 37, 7.4)
        s.oval(colour, 0, 8, 36, 6.8)
    s.tube(colour, 2.3, 2, (22, top - 8), (38, top), (42, top - 17), (28, 17), (15, 15))
    s.lathe(colour, (11, foot), (base, foot + 3), (25, 27), (26, top), band=(top - 7, top - 4))
    s.mouth(colour, top, 26)
    for x in s.random.choice([(-8, 1, 10), ()]):  # steam
        wisp = [(x + 4 * (-1) ** i, top + 8 + 6 * i) for i in range(4)]
        s.pen.line([s.at(*point) for point in curve(wisp)], "#ffffffb0", 12, "curve")


def teapot(s: Sketch, colour: str) -> None:
    top, belly = s.random.uniform(36, 62), s.random.uniform(12, 30)
    s.tube(colour, 2.6, 2.2, (18, top - 10), (36, top), (44, top - 18), (34, 16), (20, 13))
    s.tube(colour, 6, 2, (-18, 17), (-33, 18), (-32, top - 10), (-41, top - 3))
    s.lathe(colour, (14, 2), (14, 4), (26, 8), (29, belly), (25, top - 7), (13, top), band=(24, 27))
    s.lathe(GOLD, (14, top), (14, top + 1))
    s.lathe(colour, (13, top + 1), (11, top + 5), (2, top + 7))
    s.lathe(GOLD, (1.5, top + 6), (5, top + 10), (3, top + 13), (0.5, top + 13.5))


def samovar(s: Sketch, colour: str) -> None:
    hip, shoulder = s.random.uniform(16, 26), s.random.uniform(19, 23)
    for side in (-1, 1):
        s.tube(colour, 2.4, 1.6, (side * 9, 6), (side * 15, 5), (side * 15, 0))
        s.tube(colour, 1.3, 1.3, (side * 17, 40), (side * 30, 42), (side * 29, 53), (side * 17, 52))
        s.tube(WOOD, 2.1, 2.1, (side * 28.5, 44), (side * 29, 47), (side * 28, 50))
    s.lathe(colour, (14, 5), (13, 8), (5, 9), (5, 16), (8, 18))
    s.lathe(colour, (7, 17), (hip, 21), (hip + 1, 36), (shoulder, 50), (18, 55), band=(46, 49))
    s.lathe(colour, (20, 55), (20, 57), (14, 59), (8, 63), (5, 64))
    s.lathe(colour, (6, 64), (5, 67), (9, 69), (9, 74), (10, 75))
    s.oval(WOOD, 0, 75, 8.8, 1.5)
    s.tube(colour, 2.3, 1.4, (-9, 25), (-24, 24), (-28, 22), (-28, 15))
    s.tube(WOOD, 1, 1, (-22, 25), (-22, 29), (-26, 31), (-22, 36), (-18, 31), (-22, 29))


def jug(s: Sketch, colour: str) -> None:
    """A teapot's belly and spout under a cup's open mouth."""
    s.tube(colour, 2.4, 2, (20, 33), (38, 41), (42, 24), (30, 14), (16, 12))
    s.tube(colour, 5.5, 2.2, (-16, 19), (-30, 21), (-30, 34), (-38, 40))
    s.lathe(colour, (13, 2), (12, 4), (24, 8), (29, 24), (21, 37), (21, 43), band=(27, 30))
    s.mouth(colour, 43, 21)


def cactus(s: Sketch, colour: str) -> None:
    s.tube(colour, 4.5, 5, (0, 18), (-21, 18), (-21, 32), (-21, 46))
    s.tube(colour, 4.5, 5, (0, 30), (20, 30), (20, 42), (20, 58))
    s.lathe(colour, (8, 0), (9, 30), (9, 66), (6, 73), (0.5, 74))
    for x, low, high in [(-5, 2, 68), (0, 0, 71), (5, 2, 68), (-21, 26, 48), (20, 38, 60)]:
        for y in range(low, high, 4):
            s.pen.line([s.at(x - 0.8, y), s.at(x + 0.8, y + s.random.uniform(-1, 1))], "ivory", 4)


def photograph(thing: Callable[[Sketch, str], None], colour: str, path: Path) -> None:
    """Stand a thing on a table before a wall. The file's name seeds everything left to chance."""
    random = Random(path.name)
    sketch = Sketch(random)
    thing(sketch, colour)
    scene = Image.new("RGB", (SIDE, SIDE), random.choice(WALLS))
    scene.paste(random.choice(TABLES), (0, int(SIDE * random.uniform(0.6, 0.72)), SIDE, SIDE))
    shadow = Image.new("L", scene.size)
    ImageDraw.Draw(shadow).ellipse([sketch.at(-22, 7), sketch.at(36, -4)], 110)
    scene.paste("black", mask=shadow.filter(ImageFilter.GaussianBlur(18)))
    scene.paste(sketch.sheet, mask=sketch.sheet)
    vignette = ImageOps.colorize(Image.radial_gradient("L"), "white", "#cfc8c4")
    scene = ImageChops.multiply(scene, vignette.resize(scene.size))
    if random.random() < 0.4:
        scene = ImageOps.mirror(scene)
    path.parent.mkdir(parents=True, exist_ok=True)
    scene.resize((256, 256), Image.Resampling.LANCZOS).save(path, quality=88, optimize=True)


def main() -> None:
    root = Path(__file__).parent / "images"
    for thing, (*colours, unseen) in [(cup, GLAZES), (teapot, GLAZES), (samovar, METALS)]:
        name = thing.__name__
        for number, colour in enumerate(colours, 1):
            photograph(thing, colour, root / "support" / name / f"{name}-{number}.jpg")
        photograph(thing, unseen, root / "queries" / f"{name}.jpg")
    photograph(jug, GLAZES[0], root / "queries" / "jug.jpg")
    photograph(cactus, "#4f9a4a", root / "queries" / "cactus.jpg")
    shutil.copytree(root, PLAYGROUND, dirs_exist_ok=True)


if __name__ == "__main__":
    main()
