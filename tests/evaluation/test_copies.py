import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance

from samovar_model.evaluation.copies import find_originals, miniature


def photo(seed):
    rng = np.random.default_rng(seed)
    image = Image.fromarray(rng.integers(40, 200, (4, 5, 3), np.uint8)).resize((640, 480))
    for x, y in rng.integers(0, 400, (6, 2)):
        ImageDraw.Draw(image).ellipse((x, y, x + 90, y + 60), tuple(rng.integers(0, 256, 3)))
    return image


def originals(*images, file_format="PNG", **options):
    """The first image is saved without loss, and the others as asked."""
    files = [io.BytesIO() for _ in images]
    images[0].save(files[0], "BMP")
    for image, file in zip(images[1:], files[1:], strict=True):
        image.save(file, file_format, **options)
    files = [file.getvalue() for file in files]
    return find_originals(list(map(miniature, files)), files.__getitem__)


@pytest.mark.parametrize("size", [(640, 480), (1600, 1200), (213, 160), (224, 224), (80, 60)])
@pytest.mark.parametrize(("file_format", "quality"), [("JPEG", 90), ("JPEG", 60), ("WEBP", 75)])
def test_a_resaved_or_resized_copy_is_found(size, file_format, quality):
    images = photo(0), photo(1), photo(0).resize(size)
    assert originals(*images, file_format=file_format, quality=quality) == [0, 1, 0]


def test_similar_pictures_stay_apart():
    part = photo(0)
    scratched = part.copy()
    ImageDraw.Draw(scratched).line((560, 420, 585, 440), "black", 3)
    moved = part.crop((12, 0, 640, 480)).resize(part.size)
    brighter = ImageEnhance.Brightness(part).enhance(1.1)
    recoloured = Image.merge("RGB", part.split()[::-1])
    assert originals(part, scratched, moved, brighter, recoloured) == [0, 1, 2, 3, 4]


def test_a_speck_under_a_fixed_camera_is_no_copy():
    part = photo(0)
    specked = part.copy()
    ImageDraw.Draw(specked).ellipse((600, 440, 606, 446), "black")
    assert originals(part, specked, part, file_format="JPEG", quality=90) == [0, 1, 0]


def test_faint_textures_stay_apart():
    patterns = np.random.default_rng(0).integers(126, 131, (5, 24, 24), np.uint8)
    assert originals(*(Image.fromarray(p).resize((240, 240)) for p in patterns)) == [0, 1, 2, 3, 4]


def test_copies_are_found_among_many():
    noise = np.random.default_rng(0).integers(0, 256, (300, 8, 8), np.uint8)
    order = [*range(300), *[7] * 10, 299]
    assert originals(*(Image.fromarray(noise[i]) for i in order)) == order
