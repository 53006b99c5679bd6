"""`SamovarClassifier`, on features that are not ours."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from samovar_model import SamovarClassifier


@parametrize_with_checks([SamovarClassifier(n_samples=16)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def digits(shots, classes=range(10), seed=0):
    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(seed).permutation(len(y))
    support = np.concat([order[y[order] == digit][:shots] for digit in classes])
    return x[support], y[support], x[order[-500:]], y[order[-500:]]


@pytest.mark.parametrize("shots", [1, 5, 20])
def test_on_raw_pixels_it_is_near_logistic_regression(shots):
    def accuracy(estimator):
        tasks = (digits(shots, seed=seed) for seed in range(8))
        return np.mean(
            [estimator.fit(x, y).score(queries, truth) for x, y, queries, truth in tasks]
        )

    probe = accuracy(LogisticRegression(max_iter=500))
    assert accuracy(SamovarClassifier(n_samples=16)) > probe - 0.02


@pytest.mark.parametrize("change", [lambda x: x, lambda x: x * 1e-9, lambda x: x + 1e4])
def test_the_features_scale_and_offset_do_not_spoil_it(change):
    x, y = load_iris(return_X_y=True)
    assert cross_val_score(SamovarClassifier(n_samples=16), change(x), y).mean() > 0.9


def test_doubt_falls_with_examples_and_rises_on_other_classes():
    def doubt(shots):
        x, y, queries, truth = digits(shots, range(5))
        return SamovarClassifier().fit(x, y).predict_uncertainty(queries), truth < 5

    (few, _), (many, known) = doubt(1), doubt(20)
    np.testing.assert_allclose(many.total, many.aleatoric + many.epistemic)
    assert few.epistemic[known].mean() > 2 * many.epistemic[known].mean() > 0
    assert np.median(many.novelty[~known]) > np.quantile(many.novelty[known], 0.8)
