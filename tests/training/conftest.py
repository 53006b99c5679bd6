import itertools

import pytest
import torch

from samovar_training import load_recipe

COLOURS = list(itertools.product((40, 215), repeat=3))
TINY = [
    "steps=6",
    "image_size=16",
    "precision=float32",
    "backbone.width=4",
    "episodes={n_way=3, n_shot=2, n_query=2, per_step=2}",
    "validation={every=3, episodes=8}",
    "data.validation_share=0.4",
]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _own_feature_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(
        "samovar_training.data.images.user_cache_path", lambda name: tmp_path / "cache"
    )


@pytest.fixture(scope="session")
def write_classes(picture):
    def write(root, colours=COLOURS, size=6):
        """One class folder for each colour."""
        for colour in colours:
            folder = root / "-".join(map(str, colour))
            folder.mkdir(parents=True)
            for seed in range(size):
                (folder / f"{seed}.png").write_bytes(picture(colour, seed))
        return root

    return write


@pytest.fixture(scope="session")
def colours(write_classes, tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("colours"))


@pytest.fixture(scope="session")
def tiny_overrides():
    return TINY


@pytest.fixture(scope="session")
def tiny():
    """`tiny(*overrides)`: the recipe conv5, shrunk to train in a moment."""

    def recipe(*overrides):
        # A backbone of another kind starts afresh, so it has to come before its width.
        kinds = [override for override in overrides if override.startswith("backbone.kind")]
        return load_recipe("conv5", [*kinds, *TINY, *overrides])

    return recipe
