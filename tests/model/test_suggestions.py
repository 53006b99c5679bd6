"""What to label next, from no labels on."""

import numpy as np
import pytest

from samovar_model import Query
from samovar_model.inference.suggestion import _sample

PILE = ["red"] * 40 + ["blue"] * 25 + ["green"] * 10 + ["yellow"] * 2


@pytest.fixture
def pile(picture):
    return [Query(picture(colour, seed), id=colour) for seed, colour in enumerate(PILE)]


def test_from_no_labels_every_class_comes_first_and_the_rare_one_too(tiny_predictor, pile):
    picks = tiny_predictor.suggest([], pile, count=4)
    assert [pick.id for pick in picks] == ["red", "blue", "green", "yellow"]
    assert {(pick.label, pick.confidence) for pick in picks} == {(None, None)}


def test_one_known_class_does_not_hold_the_picks(tiny_predictor, pile, picture):
    picks = tiny_predictor.suggest([("red", picture("red", 99))], pile, count=3)
    assert {pick.id for pick in picks} == {"blue", "green", "yellow"}


def test_once_the_classes_are_known_the_boundary_comes_first(tiny_predictor, picture):
    support = [(colour, picture(colour, seed)) for colour in ("red", "blue") for seed in range(4)]
    colours = ["red"] * 20 + ["blue"] * 20 + ["purple"] * 3
    pile = [Query(picture(colour, 9 + n), id=colour) for n, colour in enumerate(colours)]
    assert tiny_predictor.suggest(support, pile, count=1)[0].id == "purple"


@pytest.mark.parametrize("size", [0, 1, 3])
def test_a_small_pile_of_copies_is_suggested_once_each(tiny_predictor, picture, size):
    for support in ([], [("red", picture("red"))]):
        picks = tiny_predictor.suggest(support, [picture("red")] * size)
        assert sorted(pick.index for pick in picks) == list(range(size))


def test_a_sample_keeps_each_part_of_a_large_piles_doubt():
    doubt = np.repeat([0.05, 2], [99_500, 500])
    sample, weights = _sample(doubt, 2000)
    rare = np.array(sample) >= 99_500
    assert [weights[~rare].sum(), weights[rare].sum()] == pytest.approx([4975, 1000], rel=0.1)
    assert rare.sum() > 250  # and not the 10 of a uniform sample
