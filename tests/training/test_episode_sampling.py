from collections import Counter
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import pad

from samovar_training.data.episodes import Randomness, augment, draw_episodes, draw_images
from samovar_training.data.images import N_CODES, ImageSet
from samovar_training.recipe import EpisodeSettings

SIZES = [[12, 30, 14], [25] * 24 + [12]]


@pytest.fixture(scope="module")
def images():
    """Each "image" is its own (domain, class, number)."""
    sizes = [(domain, size) for domain, each in enumerate(SIZES) for size in each]
    rows = [(domain, c, i) for c, (domain, size) in enumerate(sizes) for i in range(size)]
    return ImageSet.of(torch.tensor(rows), SIZES)


def randomness(seed=0):
    return Randomness(torch.device("cpu"), seed)


@pytest.mark.parametrize(
    "settings",
    [
        EpisodeSettings(n_shot=5, n_query=7),
        EpisodeSettings(n_shot=1, n_pooled_queries=11),
        EpisodeSettings(n_way=20, n_shot=20, n_query=5, varied=True),
    ],
)
def test_an_episode_has_distinct_images_of_one_domain_rightly_labelled(images, settings):
    seen = set()
    for seed in range(150):
        for batch in draw_episodes(images, settings, 3, randomness(seed)):
            assert batch.support[1].sum(dim=1).min() >= 1
            for rows, members in zip(batch.inputs, batch.members, strict=True):
                assert len(rows.unique(dim=0)) == len(rows)
                assert len(rows[:, 0].unique()) == 1
                pairs = torch.stack([rows[:, 1], members.argmax(dim=1)], dim=1).unique(dim=0)
                assert len(pairs) == len(pairs[:, 0].unique()) == members.shape[1]
                seen.update(map(tuple, rows.tolist()))
    assert len(seen) > 0.95 * len(images.inputs)


def test_fixed_episodes_come_in_one_batch(images):
    (batch,) = draw_episodes(images, EpisodeSettings(n_way=3, n_shot=2, n_query=4), 8, randomness())
    support, queries = batch.split(batch.members)
    assert support.sum(dim=1).tolist() == [[2, 2, 2]] * 8
    assert queries.sum(dim=1).tolist() == [[4, 4, 4]] * 8


def test_varied_episodes_cover_every_shape_and_domains_equally(images):
    settings = EpisodeSettings(n_way=20, n_shot=20, n_query=5, varied=True)
    batches = draw_episodes(images, settings, 600, randomness())
    shots = [batch.support[1].sum(dim=1)[0].int().tolist() for batch in batches]
    assert {len(counts) for counts in shots} == set(range(2, 21))
    assert {count for counts in shots for count in counts} == set(range(1, 21))
    patterns = Counter("uneven" if len(set(c)) > 1 else min(c[0], 2) for c in shots)
    assert min(patterns[key] for key in (1, 2, "uneven")) > 140
    assert 250 < sum(int(batch.inputs[0, 0, 0]) for batch in batches) < 350


def test_co_training_batches_carry_their_classes(images):
    rows, classes = draw_images(images, 2000, randomness())
    assert torch.equal(rows[:, 1], classes)


def test_augmentation_gives_every_crop_and_mirror_and_nothing_else():
    image = torch.arange(1, 8 * 8 * 3 + 1, dtype=torch.uint8).view(8, 8, 3)
    padded = pad(image, (0, 0, 1, 1, 1, 1))
    crops = [padded[top : top + 8, left : left + 8] for top in range(3) for left in range(3)]
    expected = torch.stack(crops + [crop.flip(1) for crop in crops])
    drawn = augment(image.expand(4, 100, 8, 8, 3), randomness()).flatten(0, 1)
    assert torch.equal(drawn.unique(dim=0), expected.unique(dim=0))


def test_large_episodes_pass_the_usual_limits_in_ways_or_in_shots(images):
    settings = EpisodeSettings(n_way=8, n_shot=4, varied=True, n_query=2, large_share=1)
    counts = [e.support[1][0].sum(dim=0) for e in draw_episodes(images, settings, 80, randomness())]
    assert max(map(len, counts)) > 25  # more than either domain has
    assert max(shots.max() for shots in counts) > 10
    assert all(len(shots) == 2 or shots.max() <= 4 for shots in counts)


def test_names_are_true_mixed_up_or_meaningless_and_may_be_all_that_a_class_has(images):
    named = replace(images, names=torch.arange(28.0)[:, None], codes=-torch.ones(N_CODES, 1))
    kinds = Counter()
    settings = EpisodeSettings(varied=True, n_query=1)
    for episode in draw_episodes(named, settings, 300, randomness()):
        classes, names = episode.split(episode.inputs)[1][0, :, 1], episode.names[0, :, 0]
        shown = episode.support[1][0].sum(dim=0) > 0
        if (names != classes).any():
            assert shown.all()
            kinds["meaningless" if (names < 0).any() else "mixed up"] += 1
        else:
            kinds["true" if shown.all() else "some shown" if shown.any() else "none shown"] += 1
    assert len(kinds) == 5
    assert kinds["true"] == pytest.approx(300 * 0.75 * 0.7, abs=30)
