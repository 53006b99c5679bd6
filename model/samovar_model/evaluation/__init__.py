"""Measure how well a model, or a saved classifier, does on labelled images.

dataset (read and sift) → plans (episodes) → models or saved (answers) → summary → report
"""

from samovar_model.evaluation.models import evaluate
from samovar_model.evaluation.report import chance, flag, percent, render
from samovar_model.evaluation.results import Cutoff, Estimate, Evaluation, Threshold
from samovar_model.evaluation.saved import Saved, evaluate_saved

__all__ = [
    "Cutoff",
    "Estimate",
    "Evaluation",
    "Saved",
    "Threshold",
    "chance",
    "evaluate",
    "evaluate_saved",
    "flag",
    "percent",
    "render",
]
