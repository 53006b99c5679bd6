"""Names and descriptions through the real `best`, on the example images."""

import pickle

import pytest

from samovar_model import Predictor


@pytest.fixture(scope="module")
def best():
    with Predictor("best") as predictor:
        yield predictor


@pytest.fixture(scope="module")
def pictures(example_support):
    """Two each of cups, samovars and teapots, in that order."""
    return [path.read_bytes() for path in example_support if path.stem.endswith(("1", "2"))]


def labels(result):
    return [prediction.label for prediction in result.predictions]


@pytest.mark.parametrize(
    ("cup", "teapot"),
    [
        ("cup", "teapot"),
        ("Tasse", "Teekanne"),
        ("taza", "tetera"),
        ("чашка", "чайник"),
        ("杯子", "茶壶"),
    ],
)
def test_names_alone_tell_teapots_from_cups_in_other_languages_too(best, pictures, cup, teapot):
    result = best.classify([], pictures[:2] + pictures[4:], classes=[cup, teapot])
    chances = [prediction.probabilities[teapot] for prediction in result.predictions]
    assert min(chances[2:]) > max(0.5, *chances[:2])
    assert {prediction.nearest for prediction in result.predictions} == {None}


def test_a_description_speaks_for_a_label_that_means_nothing(best, pictures):
    for cup, teapot in ("A1", "B2"), ("B2", "A1"):
        classes = {cup: "a cup", teapot: "a teapot with a spout"}
        assert labels(best.classify([], pictures[::4], classes=classes)) == [cup, teapot]


def test_a_description_that_is_cut_short_gets_a_warning(best):
    # "this is a photo of cup, " and the full stop take 8 of the 63 tokens.
    whole, cut = (best.fit(classes={"cup": "red " * n, "jug": None}) for n in (55, 56))
    assert whole.warnings == []
    (warning,) = cut.warnings
    assert (warning.code, "'cup'" in warning.message) == ("long_description", True)


def test_a_picture_of_something_else_is_unknown_to_names_alone(best, pictures):
    fitting, other = (
        best.classify([], pictures[4:], classes=classes).predictions
        for classes in (["teapot", "cup"], ["giraffe", "motorway"])
    )
    assert not any(prediction.unknown for prediction in fitting)
    assert all(prediction.unknown for prediction in other)


def test_a_class_with_only_a_name_stands_beside_those_with_examples(best, pictures):
    classifier = best.fit([("cup", pictures[0]), ("samovar", pictures[2])], classes=["teapot"])
    result = pickle.loads(pickle.dumps(classifier)).classify(pictures[1::2])
    assert labels(result) == ["cup", "samovar", "teapot"]
    assert not any(prediction.unknown for prediction in result.predictions)


def test_examples_overrule_swapped_names_and_a_warning_says_so(best, pictures):
    support = [("teapot", pictures[0]), ("giraffe", pictures[2]), ("cup", pictures[4])]
    result = best.classify(support, pictures[1::2])
    assert labels(result) == ["teapot", "giraffe", "cup"]
    assert {warning.code for warning in result.warnings} == {"suspect_name"}


def test_without_names_the_labels_change_nothing(best, pictures):
    def confidences(*names):
        support = zip(names, pictures[::2], strict=True)
        result = best.classify(support, pictures[1::2], use_names=False)
        return [prediction.confidence for prediction in result.predictions]

    assert confidences("cup", "samovar", "teapot") == confidences("a", "b", "c")
