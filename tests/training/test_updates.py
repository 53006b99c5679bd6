"""One update of the weights: clipping, weight decay and co-training."""

import pytest
import torch

from samovar_training.data.images import ImageSet
from samovar_training.optimizers import build_optimizer, update
from samovar_training.recipe import OptimizerSettings
from samovar_training.runs.processes import Process
from samovar_training.trainer import Trainer

ALONE = Process(torch.device("cpu"))


@pytest.fixture
def trainer(tiny):
    def make(*overrides):
        pixels = torch.randint(256, (24, 16, 16, 3), generator=torch.Generator().manual_seed(0))
        images = ImageSet.of(pixels.to(torch.uint8), [[6] * 4])
        return Trainer(tiny("optimizer.algorithm=sgd", *overrides), images, ALONE)

    return make


def weights(module):
    return {name: value.detach().clone() for name, value in module.named_parameters()}


def test_each_tensor_is_clipped_by_itself():
    long, short = torch.zeros(2, requires_grad=True), torch.zeros(2, requires_grad=True)
    long.grad, short.grad = torch.tensor([30.0, 40.0]), torch.tensor([0.3, 0.4])
    update(torch.optim.SGD([long, short]), rate=0.1, clip=1.0, process=ALONE)
    assert long.tolist() == pytest.approx([-0.06, -0.08])
    assert short.tolist() == pytest.approx([-0.03, -0.04])
    assert long.grad is None


def test_weight_decay_spares_biases_batch_norm_and_the_auxiliary_classifier(trainer):
    learner = trainer("objective.auxiliary=true").learner
    for parameter in learner.parameters():
        parameter.data.fill_(1)
        parameter.grad = torch.zeros_like(parameter)
    optimizer = build_optimizer(OptimizerSettings(algorithm="sgd", weight_decay=0.5), learner)
    update(optimizer, rate=0.1, clip=0, process=ALONE)

    convolutions = [m.weight for m in learner.modules() if isinstance(m, torch.nn.Conv2d)]
    matrices = [value for name, value in learner.params.items() if name[-2] == "w"]
    decayed = set(map(id, convolutions + matrices))
    for name, parameter in learner.named_parameters():
        expected = 0.95 if id(parameter) in decayed else 1
        assert parameter.mean().item() == pytest.approx(expected), name


@pytest.mark.parametrize("chance", [0, 1])
def test_co_training_is_an_update_of_its_own_before_the_episodes(trainer, monkeypatch, chance):
    trainer, changes = trainer("objective.auxiliary=true"), []

    def watched(optimizer, *arguments):
        before = weights(trainer.learner)
        update(optimizer, *arguments)
        moved = [n for n, now in weights(trainer.learner).items() if not now.equal(before[n])]
        changes.append((trainer.optimizers.index(optimizer), {n.split(".")[0] for n in moved}))

    monkeypatch.setattr("samovar_training.trainer.update", watched)
    monkeypatch.setattr("samovar_training.trainer.auxiliary_chance", lambda *_: chance)
    trainer.step(0)
    assert changes == [(1, {"backbone", "auxiliary"})] * chance + [(0, {"backbone", "params"})]
