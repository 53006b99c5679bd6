"""The paper's experiments, which the command line runs."""

from samovar_training.experiments.protocol import run_protocol
from samovar_training.experiments.synthetic import run_experiment

__all__ = ["run_experiment", "run_protocol"]
