"""Fit a trained model's novelty network, on episodes with strangers among the queries."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from samovar_model.heads import Floats
from samovar_model.inference import N_SIGNALS, Signals, Support, novelty_logit
from samovar_training.data.episodes import Episodes, Randomness, draw_episodes
from samovar_training.data.images import ImageSet
from samovar_training.models.learner import Learner
from samovar_training.recipe import Recipe
from samovar_training.runs.progress import track

_FALSE_ALARMS = 0.025  # on these images; new domains see about twice as many
_HIDDEN, _STEPS = 16, 400
_OF_EACH_KIND = 8  # known queries, near strangers and far strangers, in an episode


def fit_novelty(signals: Tensor, seed: int) -> dict[str, Floats]:
    """Logistic loss on what `collect_signals` gave; known queries weigh as much as strangers."""
    generator = torch.Generator().manual_seed(seed)
    params = {
        "novelty_in": torch.randn(N_SIGNALS, _HIDDEN, generator=generator) / 2,
        "novelty_shift": torch.zeros(_HIDDEN),
        "novelty_out": torch.zeros(_HIDDEN),
        "novelty_skip": torch.zeros(N_SIGNALS),
        "novelty_bias": torch.zeros(1),
    }
    learned = [value.requires_grad_() for value in params.values()]
    optimizer = torch.optim.AdamW(learned, lr=0.05, weight_decay=0.5)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEPS)
    for _ in range(_STEPS):
        logits = novelty_logit(params, signals)
        optimizer.zero_grad()
        torch.autograd.backward(softplus(logits[:, 0]).mean() + softplus(-logits[:, 1:]).mean())
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        params["novelty_bias"] -= novelty_logit(params, signals[:, 0]).quantile(1 - _FALSE_ALARMS)
    return {name: value.detach().numpy() for name, value in params.items()}


@torch.no_grad()
def collect_signals(learner: Learner, images: ImageSet, recipe: Recipe) -> Tensor:
    """(episodes, kinds, queries, signals), where the first kind of query is the known one."""
    random = Randomness(images.inputs.device, recipe.seed, 0)
    settings = recipe.episodes.balanced().model_copy(update={"varied": True})
    params = {name: value.detach().cpu().numpy() for name, value in learner.params.items()}
    rows = []
    domains = [replace(images, domains=[domain]) for domain in images.domains]
    for number in track(range(recipe.validation.episodes), "Novelty", recipe.validation.episodes):
        one = domains[number % len(domains)]
        (episode,) = draw_episodes(one, settings, 1, random)
        episode = _withhold_classes(episode, random)
        if len(images.domains) > 1:
            far = _from_elsewhere(images, one.domains[0], random)
            episode = episode.with_inputs(torch.cat([episode.inputs, far[None]], dim=1))
        features = learner.extract(episode).inputs[0].cpu().numpy()
        examples, queries = np.split(features, [episode.n_support])
        classes = episode.members[0].argmax(dim=1).cpu().numpy()
        support = Support.of(learner.head, params, examples, classes)
        described = learner.head.describe(params, queries)
        rows.append(Signals.of(support)(described, support.task.embed(queries)))
    return torch.unflatten(torch.tensor(np.stack(rows)), 1, (-1, _OF_EACH_KIND))


def _withhold_classes(episode: Episodes, random: Randomness) -> Episodes:
    """Keep some classes' support; the queries become a few of theirs, then a few of the others'."""
    inputs, classes = episode.inputs[0], episode.members[0].argmax(dim=1)
    n_known = int(random.host.integers(1, episode.members.shape[-1]))
    known = classes < n_known
    examples = known & (torch.arange(len(classes), device=classes.device) < episode.n_support)
    queries = [inputs[known & ~examples], inputs[~known]]
    parts = [inputs[examples], *(x[random.integers(len(x), _OF_EACH_KIND)] for x in queries)]
    return Episodes(torch.cat(parts)[None], episode.members[:, examples, :n_known], len(parts[0]))


def _from_elsewhere(images: ImageSet, domain: range, random: Randomness) -> Tensor:
    others = [other for other in images.domains if other != domain]
    picks = random.host.integers(len(others), size=_OF_EACH_KIND)
    classes = [int(random.host.choice(others[pick])) for pick in picks]
    offsets = (random.uniform(_OF_EACH_KIND) * images.sizes[classes]).long()
    return images.inputs[images.starts[classes] + offsets]
