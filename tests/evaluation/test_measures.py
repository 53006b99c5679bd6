"""The episodes and the statistics, on answers whose truth is known."""

import numpy as np
import pytest
from scipy.stats import binomtest

from samovar_model.evaluation import measures
from samovar_model.evaluation.episodes import Answers, draw
from samovar_model.evaluation.report import percent


def answers(truth, predicted, *, image=None, episode=None, confidence=0.9, shots=1):
    n = len(truth)
    confidence = np.broadcast_to(confidence, n)
    return Answers(
        shots=shots,
        episode=np.zeros(n, int) if episode is None else np.array(episode),
        image=np.arange(n) if image is None else np.array(image),
        truth=np.array(truth),
        predicted=np.array(predicted),
        nearest=np.zeros(n, int),
        confidence=confidence,
        true_probability=np.where(np.equal(truth, predicted), confidence, 1 - confidence),
        covered=np.equal(truth, predicted),
        n_candidates=np.ones(n, int),
        unknown=np.zeros(n, bool),
    )


@pytest.mark.parametrize(
    ("sizes", "shots"), [([2, 2], 1), ([5, 5, 5], 4), ([6, 5000], 5), ([11] * 200, 10)]
)
def test_every_image_is_asked_about_and_never_from_itself(sizes, shots):
    truth = np.repeat(range(len(sizes)), sizes)
    classes = [np.flatnonzero(truth == n) for n in range(len(sizes))]
    episodes = draw(classes, shots, np.random.default_rng(0))
    for support, queries in episodes:
        assert len({*support, *queries}) == len(support) + len(queries)
        assert np.bincount(truth[support]).tolist() == [shots] * len(sizes)
    asked = np.concatenate([queries for _, queries in episodes])
    assert set(asked) == set(range(len(truth)))
    assert len(asked) < 2 * max(len(truth), 2000)


def test_leaving_one_out_still_varies_the_episodes():
    episodes = draw(np.arange(25).reshape(5, 5), 4, np.random.default_rng(0))
    assert len({frozenset(support) for support, _ in episodes}) > 30


@pytest.mark.parametrize(("right", "n"), [(0, 5), (7, 10), (15, 15), (950, 1000)])
def test_wilson_matches_scipy(right, n):
    expected = binomtest(right, n).proportion_ci(method="wilson")
    assert measures.wilson(right / n, n) == pytest.approx(tuple(expected), abs=1e-4)


def test_asking_again_adds_no_evidence():
    truth, predicted = [0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 1, 1]
    again = answers(
        truth * 50, predicted * 50, image=[*range(6)] * 50, episode=np.repeat(range(50), 6)
    )
    assert measures.estimate(again) == pytest.approx(measures.estimate(answers(truth, predicted)))


@pytest.mark.parametrize(
    ("n_way", "size", "shots"), [(2, 5, 4), (5, 5, 4), (3, 5, 1), (3, 30, 5), (2, 1000, 1)]
)
def test_intervals_hold_the_accuracy_on_new_images(n_way, size, shots):
    """Many folders are drawn from Gaussian classes, and classified by the nearest class mean."""
    rng = np.random.default_rng(0)
    centres = 2.2 * np.eye(n_way, 8)

    def classify(means, queries):
        return ((queries[..., None, :] - means) ** 2).sum(-1).argmin(-1)

    means = centres + rng.normal(size=(50_000, n_way, 8)) / shots**0.5
    true_accuracy = (classify(means, centres[0] + rng.normal(size=(50_000, 8))) == 0).mean()

    truth = np.repeat(range(n_way), size)
    held = []
    for _ in range(150):
        points = centres[truth] + rng.normal(size=(len(truth), 8))
        episodes = draw(np.arange(len(truth)).reshape(n_way, size), shots, rng)
        image = np.concatenate([queries for _, queries in episodes])
        predicted = np.concatenate(
            [classify(points[s].reshape(n_way, shots, 8).mean(1), points[q]) for s, q in episodes]
        )
        episode = np.repeat(range(len(episodes)), len(episodes[0][1]))
        found = measures.estimate(
            answers(truth[image], predicted, image=image, episode=episode, shots=shots)
        )
        held.append(found["low"] <= true_accuracy <= found["high"])
    assert np.mean(held) >= 0.92


def test_calibration_by_hand():
    # Ten answers at 0.9 with six right, and ten at 0.5 with five right.
    predicted = [0] * 6 + [1] * 4 + [0] * 5 + [1] * 5
    found = measures.calibration(answers([0] * 20, predicted, confidence=[0.9] * 10 + [0.5] * 10))
    assert (found.confidence, found.error, found.coverage) == pytest.approx((0.7, 0.15, 0.55))
    assert found.log_loss == pytest.approx(-np.log([0.9] * 6 + [0.1] * 4 + [0.5] * 10).mean())


@pytest.mark.parametrize(("repeats", "assured"), [(1, None), (100, 0.5)])
def test_automation_by_hand(repeats, assured):
    # The surer half is always right, the next quarter nine times in ten, the last half the time.
    predicted = ([0] * 20 + [0] * 9 + [1] + [0, 1] * 5) * repeats
    confidence = ([0.975] * 20 + [0.805] * 10 + [0.6] * 10) * repeats
    cutoffs = measures.cutoffs(answers([0] * len(predicted), predicted, confidence=confidence))
    at_95, at_99 = (measures.automation(cutoffs, target) for target in (0.95, 0.99))
    assert (at_95.observed.threshold, at_95.observed.share) == (0.8, 0.75)
    assert (at_99.observed.threshold, at_99.observed.share) == (0.97, 0.5)
    assert (at_99.assured and at_99.assured.share) == assured


def test_confusions_count_each_image_once():
    found = measures.confusions(
        answers([0, 0, 0, 0, 1], [1, 1, 1, 0, 1], image=[0, 0, 0, 1, 2]), ["cat", "dog"]
    )
    assert [tuple(dict(c).values()) for c in found] == [("cat", "dog", 0.5, 1)]


def test_rounding_never_claims_all_or_nothing():
    shares = [0, 0.001, 0.5, 0.99, 0.996, 0.99999, 1]
    assert [*map(percent, shares)] == ["0%", "<1%", "50%", "99%", "99.6%", "99.9%", "100%"]
