"""Whether it costs TEN anything that its two passes share batch norm's frozen statistics.

    python benchmarks/ten_statistics.py RUN DATA        RUN is of a benchmark recipe with TEN

Training normalises each pass by its own batch. The same weights are scored on the same test
episodes with one blended set of statistics, as they are served, and with a set for each pass.
"""

import sys
from copy import deepcopy
from pathlib import Path

import torch

from samovar_training.data.episodes import Randomness, draw_episodes
from samovar_training.data.images import load_images
from samovar_training.data.splits import find_splits
from samovar_training.models.backbones import Backbone, FiLM
from samovar_training.recipe import EpisodeSettings
from samovar_training.runs.checkpoint import Checkpoint
from samovar_training.scores import score

CPU = torch.device("cpu")
N_SETTLING, N_EPISODES, N_SAMPLES = 40, 300, 100


class TwoCopies(Backbone):
    """Each pass has its own copy of the backbone, and so its own statistics."""

    ten = True

    def __init__(self, backbone):
        super().__init__()
        self.plain, self.conditioned = deepcopy(backbone), deepcopy(backbone)

    def extract(self, images, conditioning):
        copy = self.plain if conditioning is None else self.conditioned
        return copy.extract(images, conditioning)


def main(run, data):
    checkpoint = Checkpoint.load(run)
    recipe, learner = checkpoint.recipe, checkpoint.best_learner()
    splits = find_splits(data, recipe.data)
    train, test = (load_images(split, recipe, CPU) for split in (splits.train, splits.test))
    random = Randomness(CPU, 0)
    settling = [
        e for _ in range(N_SETTLING) for e in draw_episodes(train, recipe.episodes, 1, random)
    ]
    settings = EpisodeSettings(n_shot=recipe.episodes.n_shot, n_query=15)

    gains = torch.cat([film.gains for film in learner.modules() if isinstance(film, FiLM)])
    print(f"FiLM's largest gain: {gains.abs().max():.3f}")
    variants = {"Blended": learner.backbone, "A set for each pass": TwoCopies(learner.backbone)}
    for name, backbone in variants.items():
        learner.backbone = backbone
        learner.settle_batch_norm(settling)
        print(f"{name}: {score(learner, test, settings, N_EPISODES, N_SAMPLES)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
