"""The optimisers, their schedules, and one update."""

import math
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from samovar_training.recipe import OptimizerSettings
from samovar_training.runs.processes import Process


def build_optimizer(settings: OptimizerSettings, learner: nn.Module) -> Optimizer:
    """Weight decay spares biases, batch norm and co-training's classifier, as in TADAM."""
    decayed: list[nn.Parameter] = []
    spared: list[nn.Parameter] = []
    for name, parameter in learner.named_parameters():
        if parameter.requires_grad:
            decays = parameter.ndim > 1 and not name.startswith("auxiliary.")
            (decayed if decays else spared).append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": decayed, "weight_decay": settings.weight_decay},
        {"params": spared},
    ]
    if settings.algorithm == "sgd":
        return torch.optim.SGD(groups, momentum=0.9)
    return torch.optim.Adam(groups, fused=True)


def learning_rate(settings: OptimizerSettings, step: int, steps: int) -> float:
    match settings.schedule:
        case "constant":
            factor = 1.0
        case "cosine":
            factor = (1 + math.cos(math.pi * step / steps)) / 2
        case "tadam":
            factor = 0.1 ** sum(step >= steps / 2 + delay for delay in (0, 2500, 5000))
    return settings.learning_rate * factor


def auxiliary_chance(step: int, steps: int) -> float:
    """How likely a co-training update is to precede this step's (Oreshkin et al., 2018)."""
    return 0.9 ** (20 * step // steps + 1)


def update(optimizer: Optimizer, rate: float, clip: float, process: Process) -> None:
    """Apply the gradients that have gathered, and clear them."""
    parameters = (p for group in optimizer.param_groups for p in group["params"])
    gradients = [p.grad for p in parameters if p.grad is not None]
    process.average(gradients)
    if clip:  # each tensor by itself, as in TADAM
        norms = torch.stack(torch._foreach_norm(gradients))
        torch._foreach_mul_(gradients, (clip / norms).clamp(max=1).unbind())
    for group in optimizer.param_groups:
        group["lr"] = rate
    optimizer.step()
    optimizer.zero_grad()
